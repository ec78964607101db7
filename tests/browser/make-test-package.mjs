// Copies the command and the site for the tests, with one change: the page asks the lab for its minimal budgets.

import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TEST_PACKAGE } from "./site.mjs";

rmSync(TEST_PACKAGE, { recursive: true, force: true });
for (const path of ["cli", "dist", "package.json"]) cpSync(path, join(TEST_PACKAGE, path), { recursive: true });
const page = join(TEST_PACKAGE, "dist/index.html");
writeFileSync(page, readFileSync(page, "utf8").replace("<title>", '<meta name="budgets" content="minimal" />\n<title>'));
