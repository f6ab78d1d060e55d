// Amounts as the API gives them: the integer, and its scaled value.
import { formatUnits } from "viem";
import { z } from "zod";
import { decimal } from "../../../server/schemas.ts";

export const quantity = z
  .object({
    raw: z.string().meta({ description: "The integer as the contracts hold it" }),
    value: decimal.nullable().meta({ description: "Scaled. Null only if the token's decimals are not known" }),
  })
  .meta({ id: "Quantity" });

export type Quantity = z.infer<typeof quantity>;

export type Digits = string | bigint;

export function scaled(raw: Digits, decimals: number | undefined): Quantity {
  return { raw: `${raw}`, value: decimals === undefined ? null : formatUnits(BigInt(raw), decimals) };
}

/** Shares, indexes and rates. */
export const ray = (raw: Digits): Quantity => scaled(raw, 27);

/** USD and health factors. */
export const wad = (raw: Digits): Quantity => scaled(raw, 18);

export function orNull<Input, Output>(
  input: Input | null | undefined,
  convert: (input: Input) => Output,
): Output | null {
  return input === null || input === undefined ? null : convert(input);
}
