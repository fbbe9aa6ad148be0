-- What a model may read of an upstream's tool besides its description and parameters, as a JSON object.
-- Empty where it is not known, as in every row that release 0.1 wrote.
ALTER TABLE toolcrib_versions ADD COLUMN details TEXT NOT NULL DEFAULT '';
