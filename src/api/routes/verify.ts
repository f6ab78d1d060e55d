import { z } from "zod";

const findingSchema = z.object({
  level: z.enum(["fail", "note"]),
  scope: z.string().meta({ description: "A source or a market" }),
  subject: z.string(),
  message: z.string(),
});

const reportSchema = z.object({
  summary: z.string().meta({ examples: ["4 markets, 146 series"] }),
  findings: z.array(findingSchema).meta({ description: "Those of this request's checks" }),
  done: z.int().meta({ description: "Checks run so far" }),
  total: z.int(),
  next: z.string().nullable().meta({ description: "The `cursor` with which to ask for the rest" }),
});

export type Finding = z.infer<typeof findingSchema>;

export type VerifyReport = z.infer<typeof reportSchema>;
