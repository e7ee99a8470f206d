// Usage: node build.mjs OUTPUT_FOLDER
import { copyFile } from "node:fs/promises";

import { build } from "esbuild";

const shared = { bundle: true, minify: true, target: "es2022", outdir: process.argv[2] };

await build({
  ...shared,
  format: "esm",
  loader: { ".css": "text" },
  // Temml refuses a page that has no doctype, though it draws there too.
  define: { "document.compatMode": '"CSS1Compat"' },
  entryPoints: { client: "src/client.ts", highlight: "src/markdown/highlight.ts", typeset: "src/markdown/typeset.ts" },
});
const font = "node_modules/@fontsource/stix-two-math/files/stix-two-math-latin-400-normal.woff2";
await copyFile(font, `${shared.outdir}/maths.woff2`);
await copyFile("node_modules/@fontsource/stix-two-math/LICENSE", `${shared.outdir}/maths-licence.txt`);
// Classic scripts, which a page on another origin can load without CORS.
await build({
  ...shared,
  format: "iife",
  entryPoints: { thinkwire: "src/chat/elements.ts", timeline: "src/timeline/timeline.ts" },
});
