import type { ComponentChildren } from "preact";
import { dateTime } from "../../format.ts";
import { Copy, Id } from "../../ui/copy.tsx";

/** A value as the API gives it, as text. */
export const textOf = (value: unknown, type: string): string =>
  type === "json" ? JSON.stringify(value) : String(value);

export const isNumeric = (type: string): boolean => ["integer", "bigint", "real"].includes(type);

/** Thousands are set apart by the style alone, so that what is selected is the bare number. */
const Digits = ({ of }: { of: string }) => (
  <span class="digits">
    {of.split(/(?<=^-?\d+)(?=(?:\d{3})+(?:\.|$))/).map((group, index) => (
      <span key={index}>{group}</span>
    ))}
  </span>
);

/** A column has no type for times, so one is known by its name and by a value between 2001 and 2096. */
const isTime = (name: string, text: string): boolean =>
  /^(ts|.*[tT]ime(stamp)?|.+At)$/.test(name) && /^[123]\d{9}$/.test(text);

export function cellOf(value: unknown, { name, type }: { name: string; type: string }): ComponentChildren {
  if (value === null) return <span class="note">null</span>;
  const text = textOf(value, type);
  if (type === "boolean") return text;
  if (text === "") return <span class="note">empty</span>;
  if (type === "hex") return <Id of={text} ends={[8, 6]} />;
  if (!isNumeric(type)) return <Id of={text} ends={[32, 12]} />;
  return (
    <>
      <Digits of={text} />
      <Copy text={text} />
      {isTime(name, text) && <div class="note">{dateTime(Number(text))}</div>}
    </>
  );
}
