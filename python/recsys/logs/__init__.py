"""The logs that dataflows read: Kafka, users' files, our own log, and the archive of them all."""
