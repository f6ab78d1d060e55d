import type { Redact } from "./secrets.ts";
import type { Settings } from "./settings.ts";

type Level = "debug" | "info" | "warn" | "error";

type Fields = Record<string, unknown>;

export type Logger = Record<Level, (message: string, fields?: Fields) => void>;

const SEVERITY = { debug: 0, info: 1, warn: 2, warning: 2, error: 3, critical: 3 };

function readable({ time, level, message, ...fields }: Fields): string {
  const details = Object.entries(fields).map(([name, value]) => ` ${name}=${JSON.stringify(value)}`);
  return `${time} ${String(level).toUpperCase().padEnd(5)} ${message}${details.join("")}`;
}

/** One line per event. A Worker has no terminal, so `auto` means JSON; the CLI settles it before it starts one. */
export function createLogger(settings: Pick<Settings, "LOG_LEVEL" | "LOG_FORMAT">, redact: Redact): Logger {
  const at = (level: Level) => (message: string, fields?: Fields) => {
    if (SEVERITY[level] < SEVERITY[settings.LOG_LEVEL]) return;
    const event = { time: new Date().toISOString(), level, message, ...fields };
    console[level](redact(settings.LOG_FORMAT === "console" ? readable(event) : JSON.stringify(event)));
  };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}
