import { wholeDeploymentSuite } from "../worker/stored/whole/suite.ts";

wholeDeploymentSuite("../worker/stored/whole");
