-- The booking example's tables in MySQL or MariaDB.
CREATE TABLE rooms (vacant int NOT NULL);
INSERT INTO rooms VALUES (100);
CREATE TABLE payments (turn serial, booking text NOT NULL, receipt text NOT NULL, amount int NOT NULL);
CREATE TABLE history (turn serial, booking text NOT NULL, event text NOT NULL);
