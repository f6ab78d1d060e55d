CREATE TABLE `pieces` (
	`source` integer NOT NULL,
	`shelf` text NOT NULL,
	`from_ts` integer NOT NULL,
	`until_ts` integer NOT NULL,
	`object` text NOT NULL,
	`columns` text NOT NULL,
	PRIMARY KEY(`source`, `shelf`, `from_ts`)
);
--> statement-breakpoint
CREATE INDEX `pieces_by_end` ON `pieces` (`source`,`until_ts`);--> statement-breakpoint
CREATE TABLE `dune_ledgers` (
	`target` text PRIMARY KEY NOT NULL,
	`ledger` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `commands` (
	`seq` integer PRIMARY KEY NOT NULL,
	`source` text NOT NULL,
	`at` integer NOT NULL,
	`command` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `commits` (
	`seq` integer PRIMARY KEY NOT NULL,
	`source` text NOT NULL,
	`revision` text NOT NULL,
	`at` integer NOT NULL,
	`ranges` text NOT NULL,
	`calls` text
);
--> statement-breakpoint
CREATE TABLE `points` (
	`key` integer PRIMARY KEY NOT NULL,
	`block` integer NOT NULL,
	`block_time` integer NOT NULL,
	`failures` text,
	`readings` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `progress` (
	`number` integer PRIMARY KEY NOT NULL,
	`source` text NOT NULL,
	`identity` text NOT NULL,
	`revision` text NOT NULL,
	`updated_at` integer NOT NULL,
	`problem` text,
	`halted` integer DEFAULT false NOT NULL,
	`state` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `progress_source_unique` ON `progress` (`source`);--> statement-breakpoint
CREATE TABLE `runs` (
	`number` integer PRIMARY KEY NOT NULL,
	`trigger` text NOT NULL,
	`started_at` integer NOT NULL,
	`ended_at` integer NOT NULL,
	`ok` integer NOT NULL,
	`steps` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `series` (
	`id` text PRIMARY KEY NOT NULL,
	`source` text NOT NULL,
	`call_key` text NOT NULL,
	`contract` text NOT NULL,
	`call` text NOT NULL,
	`decimals` integer NOT NULL,
	`unit` text,
	`start_block` integer,
	`end_block` integer
);
--> statement-breakpoint
CREATE VIEW `observations` AS 
  SELECT series_id, source, ts, block,
    CASE WHEN reading < 'a' THEN 'ok' WHEN reading LIKE 'reverted%' THEN 'reverted' ELSE reading END AS status,
    CASE WHEN reading < 'a' THEN reading END AS raw,
    CASE WHEN reading < 'a' THEN CAST(reading || 'e-' || decimals AS REAL) END AS value
  FROM (
    SELECT s.id AS series_id, s.source, s.decimals, p.key % 10000000000 AS ts, p.block,
      json_extract(p.readings, '$."' || s.call_key || '"') AS reading
    FROM series s
    JOIN progress g ON g.source = s.source
    JOIN points p ON p.key >= g.number * 10000000000 AND p.key < (g.number + 1) * 10000000000
    WHERE p.block >= coalesce(s.start_block, 0) AND p.block <= coalesce(s.end_block, p.block)
  )
  WHERE reading IS NOT NULL;