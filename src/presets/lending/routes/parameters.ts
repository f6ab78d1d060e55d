import { z } from "zod";

export const accountParameter = z
  .string()
  .regex(/^\d{1,15}$/, "expected an account's number")
  .transform(Number);

export const addressParameter = z
  .string()
  .trim()
  .toUpperCase()
  .regex(/^[GC][A-Z2-7]{55}$/, "expected an address: 56 characters that begin with G or C");

export const marketParameter = z
  .string()
  .trim()
  .toUpperCase()
  .regex(/^\d{1,10}:C[A-Z2-7]{55}$/, "expected a market's id: its hub, a colon and its token's contract id");
