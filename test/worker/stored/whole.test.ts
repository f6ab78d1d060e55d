import { wholeDeploymentSuite } from "./whole/suite.ts";

wholeDeploymentSuite("whole");
