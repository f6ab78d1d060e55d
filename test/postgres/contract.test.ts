import { storeContract } from "../worker/store/contract.ts";
import { schemaContract } from "../worker/store/schema-contract.ts";
import { directUrl, storeOption, testStore } from "../worker/support/database.ts";

/** Each changes how values are read or printed. The other tests run with the defaults. */
const ODD_SETTINGS =
  "-c standard_conforming_strings=off -c bytea_output=escape -c array_nulls=off -c extra_float_digits=0";

const DATABASE_URL = `${directUrl}?options=${encodeURIComponent(ODD_SETTINGS)}`;

storeContract((options) => storeOption().open({ DATABASE_URL }, options));
schemaContract(testStore);
