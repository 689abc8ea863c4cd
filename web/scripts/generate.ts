// Writes the API's types from the console's OpenAPI document. With --check it
// changes nothing, and fails if the committed types differ.
import { readFileSync, writeFileSync } from 'node:fs';
import openapiTS, { astToString } from 'openapi-typescript';

const target = 'src/api/schema.ts';
const document = readFileSync('../docs/openapi/console.json', 'utf8');
const types = `// Code generated from docs/openapi/console.json by npm run generate. DO NOT EDIT.\n\n${astToString(await openapiTS(document))}`;

if (!process.argv.includes('--check')) {
  writeFileSync(target, types);
} else if (readFileSync(target, 'utf8') !== types) {
  console.error(`${target} is out of date: run \`npm run generate\` in web/ and commit the result.`);
  process.exitCode = 1;
}
