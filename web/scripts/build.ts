// Builds the console into the Go package that embeds it. With --check it
// changes nothing, and fails if the committed build differs.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const dist = '../internal/console/dist';
const work = mkdtempSync(join(tmpdir(), 'console-'));
const built = join(work, 'browser');

function contents(folder: string): string {
  const names = readdirSync(folder).sort();
  return names.map((name) => `${name}\0${readFileSync(join(folder, name), 'utf8')}`).join('\0');
}

try {
  execFileSync(process.execPath, ['node_modules/@angular/cli/bin/ng.js', 'build', '--output-path', work], {
    stdio: 'inherit',
  });
  renameSync(join(work, '3rdpartylicenses.txt'), join(built, 'licenses.txt'));
  if (!process.argv.includes('--check')) {
    rmSync(dist, { recursive: true, force: true });
    cpSync(built, dist, { recursive: true });
  } else if (contents(built) !== contents(dist)) {
    console.error('internal/console/dist is out of date: run `npm run build` in web/ and commit the result.');
    process.exitCode = 1;
  }
} finally {
  rmSync(work, { recursive: true });
}
