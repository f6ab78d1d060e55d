CREATE TABLE `lending_shares` (
	`part` integer PRIMARY KEY NOT NULL,
	`sums` text NOT NULL
);
