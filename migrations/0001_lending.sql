CREATE TABLE `lending_accounts` (
	`id` integer PRIMARY KEY NOT NULL,
	`owner` text NOT NULL,
	`spoke` integer,
	`mode` integer,
	`closed` integer NOT NULL,
	`supply` text NOT NULL,
	`debt` text NOT NULL,
	`ledger` integer NOT NULL,
	`whole_at` integer NOT NULL
);
--> statement-breakpoint
CREATE INDEX `lending_accounts_closed` ON `lending_accounts` (`closed`);--> statement-breakpoint
CREATE INDEX `lending_accounts_owner` ON `lending_accounts` (`owner`,`closed`);--> statement-breakpoint
CREATE TABLE `lending_activity` (
	`key` integer PRIMARY KEY NOT NULL,
	`ledger` integer NOT NULL,
	`at` integer NOT NULL,
	`event_id` text NOT NULL,
	`tx_hash` text NOT NULL,
	`kind` text NOT NULL,
	`account` integer,
	`market` text,
	`side` text,
	`amount` text,
	`shares` text,
	`shares_change` text,
	`detail` text
);
--> statement-breakpoint
CREATE INDEX `lending_activity_account` ON `lending_activity` (`account`);--> statement-breakpoint
CREATE INDEX `lending_activity_market` ON `lending_activity` (`market`);--> statement-breakpoint
CREATE INDEX `lending_activity_kind` ON `lending_activity` (`kind`);--> statement-breakpoint
CREATE TABLE `lending_history` (
	`key` integer PRIMARY KEY NOT NULL,
	`ledger` integer NOT NULL,
	`at` integer NOT NULL,
	`market` text NOT NULL,
	`state` text NOT NULL,
	`borrow_rate` text,
	`deposit_rate` text
);
--> statement-breakpoint
CREATE INDEX `lending_history_market` ON `lending_history` (`market`,`at`);--> statement-breakpoint
CREATE TABLE `lending_liquidations` (
	`key` integer PRIMARY KEY NOT NULL,
	`ledger` integer NOT NULL,
	`at` integer NOT NULL,
	`event_id` text NOT NULL,
	`tx_hash` text NOT NULL,
	`account` integer NOT NULL,
	`liquidator` text NOT NULL,
	`receiver` integer,
	`repaid_usd` text NOT NULL,
	`bonus_bps` integer NOT NULL,
	`repaid` text NOT NULL,
	`seized` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `lending_liquidations_account` ON `lending_liquidations` (`account`);--> statement-breakpoint
CREATE INDEX `lending_liquidations_liquidator` ON `lending_liquidations` (`liquidator`);--> statement-breakpoint
CREATE TABLE `lending_markets` (
	`id` text PRIMARY KEY NOT NULL,
	`hub_id` integer NOT NULL,
	`asset` text NOT NULL,
	`state` text,
	`params` text,
	`listings` text NOT NULL,
	`ledger` integer NOT NULL,
	`params_ledger` integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE `lending_ranking` (
	`part` integer PRIMARY KEY NOT NULL,
	`accounts` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `lending_watch` (
	`id` integer PRIMARY KEY NOT NULL,
	`polled_at` integer NOT NULL,
	`prices` text NOT NULL,
	`symbols` text NOT NULL,
	`ranked_ledger` integer NOT NULL,
	`counts` text NOT NULL,
	`verdicts` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `soroban_events` (
	`key` integer PRIMARY KEY NOT NULL,
	`id` text NOT NULL,
	`ledger` integer NOT NULL,
	`closed_at` integer NOT NULL,
	`tx_hash` text NOT NULL,
	`contract` text NOT NULL,
	`topic0` text,
	`topic1` text,
	`topics` text NOT NULL,
	`value` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `soroban_events_contract` ON `soroban_events` (`contract`);--> statement-breakpoint
CREATE INDEX `soroban_events_topic0` ON `soroban_events` (`topic0`);--> statement-breakpoint
CREATE INDEX `soroban_events_topic1` ON `soroban_events` (`topic1`);--> statement-breakpoint
CREATE TABLE `soroban_snapshots` (
	`key` integer PRIMARY KEY NOT NULL,
	`data` text NOT NULL
);
