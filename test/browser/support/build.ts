import { buildDashboard } from "../../../src/dashboard/build.ts";

export const setup = () => buildDashboard();
