import { expect } from '@playwright/test';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { button, setting, Team, test } from './team.ts';

test('a token signs in where the link pointed, and signing out ends it', async ({ page, team }) => {
  const id = await team.call('pending', 'issue_refund', { amount: 12 });
  await page.goto(`/inbox/${id}#code=spent`);
  await expect(page.getByRole('alert')).toContainText('used or has expired');
  await expect(page).not.toHaveURL(/code/);
  await page.getByLabel('Approver token').fill(team.token('assistant'));
  await button(page, 'Sign in').click();
  await expect(page.getByRole('alert')).toContainText('can never approve');
  await page.getByLabel('Approver token').fill(` ${team.token('dana')} `);
  await button(page, 'Sign in').click();
  await expect(page.locator('cs-request')).toContainText('Issue refund');
  expect(await page.evaluate(() => document.cookie + JSON.stringify(localStorage))).not.toMatch(
    /fake-token|countersign\d/,
  );
  await button(page, 'Sign out').click();
  await expect(page.getByLabel('Approver token')).toBeVisible();
});

test('the first load is under 150 kB', async ({ page, team }) => {
  await team.call('pending', 'issue_refund', { amount: 12 });
  await team.visit(page, '/inbox');
  await expect(page.locator('cs-request')).toBeVisible();
  const bytes = await page.evaluate(() =>
    performance.getEntries().reduce((sum, e) => sum + (e instanceof PerformanceResourceTiming ? e.transferSize : 0), 0),
  );
  console.log(`first load: ${bytes} bytes`);
  expect(bytes).toBeGreaterThan(30_000);
  expect(bytes).toBeLessThan(150_000);
});

test('a run shows where taint came in, and can be stopped and reset', async ({ page, team }) => {
  await team.call('ok', 'read_page', { url: 'https://welding.example' });
  await team.call('ok', 'read_contact', { id: 'c_1' });
  await team.visit(page, '/runs');
  await page.getByRole('link', { name: 'Standing run' }).click();
  await expect(page.locator('.timeline li', { hasText: 'Read page' })).toContainText('Taint came in here');
  await expect(page.getByRole('region', { name: 'Budgets' })).toContainText('2 of 5,000');
  await button(page, 'Stop this run').click();
  await button(page, 'Stop').click();
  await expect(button(page, 'Lift the stop')).toBeVisible();
  await team.call('denied', 'read_contact', { id: 'c_2' });
  await button(page, 'Lift the stop').click();
  await button(page, 'Lift').click();
  await button(page, 'Reset').click();
  await button(page.getByRole('dialog'), 'Reset').click();
  await expect(page.locator('cs-run-state')).toHaveText('Clean');
  await team.call('ok', 'read_contact', { id: 'c_3' });
});

test('a write is undone, and the rest of a workspace applied', async ({ page, team }) => {
  const run = await team.open('Write two files');
  await team.call('ok', 'write_file', { path: 'kept.txt', content: '-- not a header\n' }, run);
  await team.call('ok', 'write_file', { path: 'undone.txt', content: 'gone\n' }, run);
  await team.visit(page, `/runs/${run}`);
  await expect(page.getByRole('region', { name: 'Workspace' })).toContainText('-- not a header');
  await button(page.locator('.timeline li', { hasText: 'undone.txt' }), 'Undo').click();
  await button(page.getByRole('dialog'), 'Undo').click();
  await expect(page.getByRole('region', { name: 'Workspace' })).toContainText('1 change');
  await button(page, 'Apply').click();
  await button(page.getByRole('dialog'), 'Apply').click();
  await expect(page.getByRole('region', { name: 'Workspace' })).toHaveCount(0);
  expect(readFileSync(join(setting('FILES'), 'kept.txt'), 'utf8')).toBe('-- not a header\n');
  expect(existsSync(join(setting('FILES'), 'undone.txt'))).toBe(false);
});

test('an admin stops a tenant, and lifts the stop', async ({ page, team }) => {
  await new Team('ops').visit(page, '/runs', 'root');
  await button(page, 'Stop calls').click();
  await page.getByLabel('Tenant').fill(team.tenant);
  await button(page, 'Stop').click();
  await expect(page.getByText(`Calls in ${team.tenant} are stopped`)).toBeVisible();
  await team.call('denied', 'read_contact', {});
  await button(page, 'Lift the stop').click();
  await button(page.getByRole('dialog'), 'Lift the stop').click();
  await expect(page.getByText('are stopped')).toHaveCount(0);
  await team.call('ok', 'read_contact', {});
});

test('the dashboard counts verdicts and proposes a rule', async ({ page, team }) => {
  for (const subject of ['One', 'Two', 'Three']) {
    await team.decide(await team.call('pending', 'send_email', { to: 'boss@acme.example', subject }), true);
  }
  await team.call('denied', 'issue_refund', { amount: 9000 });
  await team.visit(page, '/dashboard');
  await button(page, '7 days').click();
  await expect(page.locator('.tiles')).toContainText('3 approved, 0 declined');
  await expect(page.getByRole('region', { name: 'Verdicts' }).locator('tr').last().locator('td')).toHaveText([
    /./,
    '0',
    '3',
    '0',
    '1',
  ]);
  await expect(page.getByRole('region', { name: 'Spend by tenant' })).toContainText('0.06');
  await page.getByText('would have let 3 calls run unasked').click();
  await expect(page.locator('.retro pre')).toContainText('verdict: allow');
});

test('the log is searched, paged, exported and verified', async ({ page, team }) => {
  await team.call('denied', 'issue_refund', '{"amount":9007199254740993}');
  for (let n = 0; n < 55; n++) await team.call('ok', 'read_contact', { id: `c_${n}` });
  await team.visit(page, '/audit');
  await expect(page.locator('tbody tr')).toHaveCount(50);
  await button(page, 'Next').click();
  await expect(page.locator('tbody')).toContainText('issue_refund');
  await page.getByRole('searchbox').fill('LARGE-REFUNDS');
  await page.keyboard.press('Enter');
  await expect(page.locator('tbody tr')).toHaveCount(1);
  await page.locator('tbody button').click();
  await expect(page.getByRole('dialog')).toContainText('9007199254740993');
  await page.keyboard.press('Escape');
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Export').click()]);
  expect(
    readFileSync(await download.path(), 'utf8')
      .trim()
      .split('\n'),
  ).toEqual([expect.stringContaining('9007199254740993')]);
  await button(page, 'Verify the chain').click();
  await expect(page.getByText('The chain is intact')).toBeVisible();
});

test('trying a call gives its verdict and runs nothing', async ({ page, team }) => {
  await team.visit(page, '/tools');
  await expect(page.getByRole('region', { name: 'Servers' })).toContainText('Up');
  await page.getByRole('searchbox').fill('email');
  await button(page, 'Try send_email').click();
  await expect(page.getByLabel('Arguments, as JSON')).toHaveValue(/"subject": ""/);
  await page.getByLabel('Arguments, as JSON').fill('{"to": "x@str\u0430nger.example", "subject": "Hi"}');
  await button(page, 'Get the verdict').click();
  await expect(page.getByRole('dialog')).toContainText('A person would be asked');
  await expect(page.locator('.address mark')).toContainText('U+0430');
  await page.getByRole('checkbox').check();
  await button(page, 'Get the verdict').click();
  await expect(page.getByRole('dialog')).toContainText('It would be blocked');
  expect(await team.send('dana', '/v1/approvals')).toMatchObject({ approvals: [] });
});
