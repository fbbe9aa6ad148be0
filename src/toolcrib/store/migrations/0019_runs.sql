PYTHON: cut_results;

-- Release 0.2 marked the fingerprints of OpenAPI tools, to tell them from those of 0.1.
UPDATE toolcrib_versions SET fingerprint = substr(fingerprint, 3) WHERE substr(fingerprint, 1, 2) = '2:';
