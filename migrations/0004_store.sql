ALTER TABLE `progress` ADD `state_version` integer DEFAULT 1 NOT NULL;
