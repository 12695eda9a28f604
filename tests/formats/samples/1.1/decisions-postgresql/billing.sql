CREATE TABLE `accounts` (
  `id` int(11) NOT NULL,
  `balance` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `accounts` VALUES
(1,1010),
(2,1000),
(3,1000),
(4,1000),
(5,1000),
(6,1000),
(7,1000),
(8,1000);
