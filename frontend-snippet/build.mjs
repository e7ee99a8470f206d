// Usage: node build.mjs OUTPUT_FOLDER
import { build } from "esbuild";

const shared = { bundle: true, minify: true, target: "es2022", outdir: process.argv[2] };

await build({ ...shared, format: "esm", entryPoints: { client: "src/client.ts" } });
// Classic scripts, which a page on another origin can load without CORS.
await build({
  ...shared,
  format: "iife",
  entryPoints: { thinkwire: "src/chat/elements.ts", timeline: "src/timeline/timeline.ts" },
});
