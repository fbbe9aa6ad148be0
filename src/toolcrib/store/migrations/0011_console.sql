-- Finds the latest decisions, in the order in which they were made, among any number of other events.
CREATE INDEX toolcrib_events_deciding ON toolcrib_events (number)
    WHERE kind IN ('approved', 'rejected', 'expired', 'cancelled');
