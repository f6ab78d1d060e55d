-- The engine's tables move to a prefix of their own, which leaves their names to users.
ALTER TABLE `progress` RENAME TO `tidemark_progress`;
--> statement-breakpoint
ALTER TABLE `runs` RENAME TO `tidemark_runs`;
--> statement-breakpoint
ALTER TABLE `commands` RENAME TO `tidemark_commands`;
--> statement-breakpoint
ALTER TABLE `points` RENAME TO `tidemark_points`;
--> statement-breakpoint
ALTER TABLE `series` RENAME TO `tidemark_series`;
--> statement-breakpoint
ALTER TABLE `pieces` RENAME TO `tidemark_segments`;
--> statement-breakpoint
ALTER TABLE `tidemark_segments` RENAME `shelf` TO `resolution`;
--> statement-breakpoint
ALTER TABLE `dune_ledgers` RENAME TO `tidemark_dune_exports`;
--> statement-breakpoint
ALTER TABLE `tidemark_dune_exports` RENAME `ledger` TO `state`;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `state_version` integer DEFAULT 1 NOT NULL;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `last_commit` integer DEFAULT 0 NOT NULL;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `dropping` integer DEFAULT 0 NOT NULL;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `through` integer;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `due_at` integer;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `stale_at` integer;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `cursor` integer;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `rebuilding` integer;
--> statement-breakpoint
ALTER TABLE `tidemark_progress` ADD `edited` integer;
--> statement-breakpoint
-- Commits are numbered for each source. Those that exist keep their numbers.
CREATE TABLE `tidemark_commits` (
	`key` integer PRIMARY KEY NOT NULL,
	`revision` text NOT NULL,
	`at` integer NOT NULL,
	`ranges` text NOT NULL,
	`calls` text
);
--> statement-breakpoint
INSERT INTO `tidemark_commits`
SELECT p.number * 10000000000 + c.seq, c.revision, c.at, c.ranges, c.calls
FROM `commits` c JOIN `tidemark_progress` p ON p.source = c.source;
--> statement-breakpoint
-- An empty commit before the oldest gives a follower a place in the log of a source that it has not come to yet.
INSERT INTO `tidemark_commits`
SELECT number * 10000000000 + (SELECT min(seq) - 1 FROM `commits`), '00000000', 0, '[]', NULL
FROM `tidemark_progress` WHERE source IN (SELECT source FROM `commits` GROUP BY source HAVING min(seq) > 1);
--> statement-breakpoint
UPDATE `tidemark_progress` SET last_commit = coalesce((
	SELECT max(key) % 10000000000 FROM `tidemark_commits`
	WHERE key >= number * 10000000000 AND key < (number + 1) * 10000000000
), 0);
--> statement-breakpoint
-- Dune's cursor becomes a place in each source's log, so that no row is sent again.
UPDATE `tidemark_dune_exports` SET state = json_set(state, '$.cursor', json((
	SELECT json_group_object(CAST(p.number AS text), json_object(
		'seq', coalesce(c.key % 10000000000, 0), 'revision', coalesce(c.revision, '00000000')
	))
	FROM `tidemark_progress` p LEFT JOIN `tidemark_commits` c ON c.key = (
		SELECT max(key) FROM `tidemark_commits`
		WHERE key >= p.number * 10000000000 AND key <= p.number * 10000000000 + (`tidemark_dune_exports`.state ->> '$.cursor.seq')
	)
)))
WHERE EXISTS (SELECT 1 FROM `commits` WHERE seq = state ->> '$.cursor.seq' AND revision = state ->> '$.cursor.revision');
--> statement-breakpoint
DROP TABLE `commits`;
--> statement-breakpoint
-- From here on the Worker creates and changes the tables that its config declares, and notes them in these two.
CREATE TABLE `tidemark_schema` (`fingerprint` text PRIMARY KEY NOT NULL);
--> statement-breakpoint
CREATE TABLE `tidemark_tables` (
	`name` text NOT NULL,
	`source` text NOT NULL,
	`ownership` text,
	`shape` text,
	PRIMARY KEY(`name`, `source`)
);
--> statement-breakpoint
WITH made (name, identities, ownership) AS (VALUES
	('tidemark_points', 'evm:*', '{"column":"key","holds":"key","keysPerSource":10000000000}'),
	('tidemark_series', 'evm:*', '{"column":"source","holds":"id"}'),
	('tidemark_segments', 'evm:*', '{"column":"source","holds":"number"}'),
	('soroban_events', 'stellar:*', '{"column":"key","holds":"key","keysPerSource":100000000000000}'),
	('soroban_snapshots', 'stellar:*', '{"column":"key","holds":"key","keysPerSource":100000000000000}'),
	('lending_accounts', 'stellar:*:C*', NULL),
	('lending_activity', 'stellar:*:C*', NULL),
	('lending_history', 'stellar:*:C*', NULL),
	('lending_liquidations', 'stellar:*:C*', NULL),
	('lending_markets', 'stellar:*:C*', NULL),
	('lending_ranking', 'stellar:*:C*', NULL),
	('lending_watch', 'stellar:*:C*', NULL),
	('lending_shares', 'stellar:*:C*', NULL),
	('engine_fills', 'wal:*', NULL),
	('engine_orders', 'wal:*', NULL),
	('engine_positions', 'wal:*', NULL),
	('engine_triggers', 'wal:*', NULL),
	('engine_events', 'wal:*', NULL),
	('batch_manifests', 'canton:*', NULL),
	('deposit_receipts', 'canton:*', NULL),
	('user_batches', 'canton:*', NULL),
	('vaults', 'canton:*', NULL),
	('withdrawal_counters', 'canton:*', NULL),
	('withdrawal_requests', 'canton:*', NULL),
	('ledger_events', 'canton:*', NULL),
	('ledger_snapshot', 'canton:*', NULL)
)
INSERT INTO `tidemark_tables` (name, source, ownership)
SELECT name, coalesce(source, ''), ownership FROM made LEFT JOIN `tidemark_progress` ON identity GLOB identities;
--> statement-breakpoint
-- Postgres has types of its own for these columns. A backup must know them even if the config no longer declares the table.
WITH typed (name, columns) AS (VALUES
	('lending_accounts', '{"supply":"json","debt":"json","closed":"boolean"}'),
	('lending_activity', '{"detail":"json"}'),
	('lending_history', '{"state":"json"}'),
	('lending_liquidations', '{"repaid":"json","seized":"json"}'),
	('lending_markets', '{"state":"json","params":"json","listings":"json"}'),
	('lending_ranking', '{"accounts":"json"}'),
	('lending_shares', '{"sums":"json"}'),
	('lending_watch', '{"prices":"json","symbols":"json","counts":"json","verdicts":"json"}'),
	('engine_orders', '{"reduce_only":"boolean","post_only":"boolean"}'),
	('batch_manifests', '{"payload":"json"}'),
	('deposit_receipts', '{"payload":"json"}'),
	('user_batches', '{"payload":"json"}'),
	('vaults', '{"payload":"json"}'),
	('withdrawal_counters', '{"payload":"json"}'),
	('withdrawal_requests', '{"payload":"json"}'),
	('ledger_events', '{"payload":"json"}'),
	('soroban_events', '{"topics":"json","value":"json"}'),
	('soroban_snapshots', '{"data":"json"}'),
	('tidemark_points', '{"failures":"json","readings":"json"}'),
	('tidemark_segments', '{"columns":"json"}')
)
UPDATE `tidemark_tables` SET shape = json_object('name', typed.name, 'columns', json((
	SELECT json_group_array(json_object(
		'name', key, 'type', iif(value = 'json', 'text', 'integer'), 'holds', value, 'default', NULL, 'generated', NULL
	)) FROM json_each(typed.columns)
)))
FROM typed WHERE typed.name = `tidemark_tables`.name;
