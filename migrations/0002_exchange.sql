CREATE TABLE `engine_fills` (
	`number` integer PRIMARY KEY NOT NULL,
	`fill_id` text NOT NULL,
	`role` text NOT NULL,
	`account` text NOT NULL,
	`market` text NOT NULL,
	`order_id` text,
	`side` text NOT NULL,
	`kind` text NOT NULL,
	`price` text NOT NULL,
	`size` text NOT NULL,
	`fee` text NOT NULL,
	`realized_pnl` text NOT NULL,
	`seq` integer NOT NULL,
	`created_at` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `engine_fills_id` ON `engine_fills` (`fill_id`,`role`);--> statement-breakpoint
CREATE INDEX `engine_fills_account` ON `engine_fills` (`account`,`market`);--> statement-breakpoint
CREATE INDEX `engine_fills_market` ON `engine_fills` (`market`);--> statement-breakpoint
CREATE TABLE `engine_orders` (
	`seq` integer PRIMARY KEY NOT NULL,
	`order_id` text NOT NULL,
	`client_order_id` text,
	`account` text NOT NULL,
	`market` text NOT NULL,
	`side` text NOT NULL,
	`kind` text NOT NULL,
	`tif` text NOT NULL,
	`price` text,
	`size` text NOT NULL,
	`filled_size` text NOT NULL,
	`status` text NOT NULL,
	`reason` text,
	`reduce_only` integer NOT NULL,
	`post_only` integer NOT NULL,
	`tp_trigger_price` text,
	`tp_limit_price` text,
	`tp_size` text,
	`sl_trigger_price` text,
	`sl_limit_price` text,
	`sl_size` text,
	`created_at` text NOT NULL,
	`updated_seq` integer NOT NULL,
	`updated_at` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `engine_orders_id` ON `engine_orders` (`order_id`);--> statement-breakpoint
CREATE INDEX `engine_orders_account` ON `engine_orders` (`account`,`market`,`status`);--> statement-breakpoint
CREATE INDEX `engine_orders_market` ON `engine_orders` (`market`,`status`);--> statement-breakpoint
CREATE TABLE `engine_positions` (
	`number` integer PRIMARY KEY NOT NULL,
	`account` text NOT NULL,
	`market` text NOT NULL,
	`status` text NOT NULL,
	`size` text NOT NULL,
	`cost` text NOT NULL,
	`entry_price` text,
	`realized_pnl` text NOT NULL,
	`fees` text NOT NULL,
	`funding` text NOT NULL,
	`updated_seq` integer NOT NULL,
	`updated_at` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `engine_positions_account` ON `engine_positions` (`account`,`market`);--> statement-breakpoint
CREATE INDEX `engine_positions_market` ON `engine_positions` (`market`,`status`);--> statement-breakpoint
CREATE TABLE `engine_triggers` (
	`seq` integer PRIMARY KEY NOT NULL,
	`trigger_id` text NOT NULL,
	`account` text NOT NULL,
	`market` text NOT NULL,
	`kind` text NOT NULL,
	`side` text NOT NULL,
	`direction` text NOT NULL,
	`trigger_price` text NOT NULL,
	`size` text,
	`limit_price` text,
	`parent_order_id` text,
	`status` text NOT NULL,
	`reason` text,
	`mark_price` text,
	`fired_size` text,
	`fired_limit` text,
	`fired_order_id` text,
	`created_at` text NOT NULL,
	`updated_seq` integer NOT NULL,
	`updated_at` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `engine_triggers_id` ON `engine_triggers` (`trigger_id`);--> statement-breakpoint
CREATE INDEX `engine_triggers_account` ON `engine_triggers` (`account`,`market`,`status`);--> statement-breakpoint
CREATE INDEX `engine_triggers_market` ON `engine_triggers` (`market`,`status`);--> statement-breakpoint
CREATE TABLE `batch_manifests` (
	`batch_id` text,
	`from_seq` integer,
	`to_seq` integer,
	`wal_hash` text,
	`user_count` integer,
	`wal_check` text DEFAULT 'pending' NOT NULL,
	`number` integer PRIMARY KEY NOT NULL,
	`contract_id` text NOT NULL,
	`template_id` text NOT NULL,
	`status` text NOT NULL,
	`created_offset` integer NOT NULL,
	`created_at` text NOT NULL,
	`archived_offset` integer,
	`archived_at` text,
	`payload` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `batch_manifests_check` ON `batch_manifests` (`wal_check`,`to_seq`);--> statement-breakpoint
CREATE UNIQUE INDEX `batch_manifests_contract` ON `batch_manifests` (`contract_id`);--> statement-breakpoint
CREATE INDEX `batch_manifests_key` ON `batch_manifests` (`batch_id`);--> statement-breakpoint
CREATE INDEX `batch_manifests_status` ON `batch_manifests` (`status`);--> statement-breakpoint
CREATE TABLE `deposit_receipts` (
	`owner` text,
	`deposit_id` text,
	`asset` text,
	`amount` text,
	`deposited_at` text,
	`number` integer PRIMARY KEY NOT NULL,
	`contract_id` text NOT NULL,
	`template_id` text NOT NULL,
	`status` text NOT NULL,
	`created_offset` integer NOT NULL,
	`created_at` text NOT NULL,
	`archived_offset` integer,
	`archived_at` text,
	`payload` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `deposit_receipts_contract` ON `deposit_receipts` (`contract_id`);--> statement-breakpoint
CREATE INDEX `deposit_receipts_key` ON `deposit_receipts` (`deposit_id`);--> statement-breakpoint
CREATE INDEX `deposit_receipts_owner` ON `deposit_receipts` (`owner`,`status`);--> statement-breakpoint
CREATE INDEX `deposit_receipts_status` ON `deposit_receipts` (`status`);--> statement-breakpoint
CREATE TABLE `user_batches` (
	`batch_id` text,
	`owner` text,
	`asset` text,
	`realized_pnl` text,
	`fees` text,
	`funding` text,
	`net_amount` text,
	`number` integer PRIMARY KEY NOT NULL,
	`contract_id` text NOT NULL,
	`template_id` text NOT NULL,
	`status` text NOT NULL,
	`created_offset` integer NOT NULL,
	`created_at` text NOT NULL,
	`archived_offset` integer,
	`archived_at` text,
	`payload` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `user_batches_contract` ON `user_batches` (`contract_id`);--> statement-breakpoint
CREATE INDEX `user_batches_key` ON `user_batches` (`batch_id`);--> statement-breakpoint
CREATE INDEX `user_batches_owner` ON `user_batches` (`owner`,`status`);--> statement-breakpoint
CREATE INDEX `user_batches_status` ON `user_batches` (`status`);--> statement-breakpoint
CREATE TABLE `vaults` (
	`owner` text,
	`asset` text,
	`balance` text,
	`number` integer PRIMARY KEY NOT NULL,
	`contract_id` text NOT NULL,
	`template_id` text NOT NULL,
	`status` text NOT NULL,
	`created_offset` integer NOT NULL,
	`created_at` text NOT NULL,
	`archived_offset` integer,
	`archived_at` text,
	`payload` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `vaults_contract` ON `vaults` (`contract_id`);--> statement-breakpoint
CREATE INDEX `vaults_owner` ON `vaults` (`owner`,`status`);--> statement-breakpoint
CREATE INDEX `vaults_status` ON `vaults` (`status`);--> statement-breakpoint
CREATE TABLE `withdrawal_counters` (
	`owner` text,
	`next_nonce` text,
	`number` integer PRIMARY KEY NOT NULL,
	`contract_id` text NOT NULL,
	`template_id` text NOT NULL,
	`status` text NOT NULL,
	`created_offset` integer NOT NULL,
	`created_at` text NOT NULL,
	`archived_offset` integer,
	`archived_at` text,
	`payload` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `withdrawal_counters_contract` ON `withdrawal_counters` (`contract_id`);--> statement-breakpoint
CREATE INDEX `withdrawal_counters_owner` ON `withdrawal_counters` (`owner`,`status`);--> statement-breakpoint
CREATE INDEX `withdrawal_counters_status` ON `withdrawal_counters` (`status`);--> statement-breakpoint
CREATE TABLE `withdrawal_requests` (
	`owner` text,
	`nonce` text,
	`asset` text,
	`amount` text,
	`destination` text,
	`requested_at` text,
	`number` integer PRIMARY KEY NOT NULL,
	`contract_id` text NOT NULL,
	`template_id` text NOT NULL,
	`status` text NOT NULL,
	`created_offset` integer NOT NULL,
	`created_at` text NOT NULL,
	`archived_offset` integer,
	`archived_at` text,
	`payload` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `withdrawal_requests_contract` ON `withdrawal_requests` (`contract_id`);--> statement-breakpoint
CREATE INDEX `withdrawal_requests_owner` ON `withdrawal_requests` (`owner`,`status`);--> statement-breakpoint
CREATE INDEX `withdrawal_requests_status` ON `withdrawal_requests` (`status`);--> statement-breakpoint
CREATE TABLE `ledger_events` (
	`number` integer PRIMARY KEY NOT NULL,
	`offset` integer NOT NULL,
	`update_id` text,
	`at` text,
	`table_name` text NOT NULL,
	`contract_id` text NOT NULL,
	`template_id` text NOT NULL,
	`payload` text
);
--> statement-breakpoint
CREATE TABLE `ledger_snapshot` (
	`contract_id` text PRIMARY KEY NOT NULL
);
--> statement-breakpoint
CREATE TABLE `engine_events` (
	`seq` integer PRIMARY KEY NOT NULL,
	`ts` integer NOT NULL,
	`type` text NOT NULL,
	`text` text NOT NULL,
	`hash` text NOT NULL,
	`key_id` text,
	`sig` text,
	`account` text,
	`market` text
);
--> statement-breakpoint
CREATE INDEX `engine_events_account` ON `engine_events` (`account`,`market`,`type`) WHERE account IS NOT NULL;--> statement-breakpoint
CREATE INDEX `engine_events_market` ON `engine_events` (`market`,`type`);