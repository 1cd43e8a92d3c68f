// Usage: node bundle.cjs OUTPUT.cc. Bundles src/ into one page, and writes that as C++ strings.
// It must run on Node.js 12, which is Ubuntu 22.04's.
const crypto = require("crypto");
const fs = require("fs");
const esbuild = require("esbuild");

const { outputFiles, metafile } = esbuild.buildSync({
  entryPoints: ["src/main.ts"],
  bundle: true,
  minify: true,
  target: "es2020",
  legalComments: "none",
  metafile: true,
  outdir: "out",
  write: false,
});
const bundled = (ending) => outputFiles.find((file) => file.path.endsWith(ending)).text;
const hashOf = (text) => `'sha256-${crypto.createHash("sha256").update(text).digest("base64")}'`;

function notices() {
  const inputs = Object.keys(metafile.inputs).filter((path) => path.startsWith("node_modules/"));
  const names = [...new Set(inputs.map((path) => path.split("/")[1]))].sort();
  const texts = names.map((name) => {
    const read = (file) => fs.readFileSync(`node_modules/${name}/${file}`, "utf8");
    return `${name} ${JSON.parse(read("package.json")).version}\n\n${read("LICENSE").trim()}`;
  });
  return texts.join("\n\n\n").replace(/&/g, "&amp;").replace(/</g, "&lt;");
}

const pieces = { script: bundled(".js"), style: bundled(".css"), notices: notices(), data: "\0" };
pieces.policy = [
  "default-src 'none'",
  `script-src ${hashOf(pieces.script)}`,
  `style-src ${hashOf(pieces.style)}`,
  "base-uri 'none'",
  "form-action 'none'",
  // The browser then refuses to parse any string as markup.
  "require-trusted-types-for 'script'",
].join("; ");

const [before, after] = fs
  .readFileSync("src/page.html", "utf8")
  .replace(/@(\w+)@/g, (_, name) => pieces[name])
  .split(pieces.data);
fs.writeFileSync(
  process.argv[2],
  `#include "report/html_shell.h"

using namespace std::string_view_literals;

const std::string_view ebbline::report::kHtmlBeforeData = R"ebbline_page(${before})ebbline_page"sv;
const std::string_view ebbline::report::kHtmlAfterData = R"ebbline_page(${after})ebbline_page"sv;
`,
);
