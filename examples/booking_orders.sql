-- The booking example's tables in PostgreSQL.
CREATE TABLE bookings (id text PRIMARY KEY, state text NOT NULL, receipt text);
CREATE TABLE seats (vacant int NOT NULL);
INSERT INTO seats VALUES (100);
CREATE TABLE emails (turn bigint GENERATED ALWAYS AS IDENTITY, booking text NOT NULL, event text NOT NULL);
