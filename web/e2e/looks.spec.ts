import { AxeBuilder } from '@axe-core/playwright';
import { expect, type Page } from '@playwright/test';
import { button, setting, Team, test } from './team.ts';

const sizes = { desktop: { width: 1360, height: 860 }, phone: { width: 390, height: 844 } };

/** Checks the page with axe, on a light desktop and a dark phone, and that it never scrolls sideways. */
async function inspect(page: Page, name: string): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  for (const size of ['phone', 'desktop'] as const) {
    await page.setViewportSize(sizes[size]);
    for (const colorScheme of ['dark', 'light'] as const) {
      await page.emulateMedia({ colorScheme, reducedMotion: 'reduce' });
      if (folder) await page.screenshot({ path: `${folder}/${name}-${size}-${colorScheme}.png` });
      if ((size === 'phone') !== (colorScheme === 'dark')) continue;
      const { violations } = await new AxeBuilder({ page })
        .setLegacyMode()
        .options({ resultTypes: ['violations'] })
        .analyze();
      const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
      expect
        .soft(
          serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
          `${name} ${size}`,
        )
        .toEqual([]);
      expect
        .soft(await page.evaluate(() => document.documentElement.scrollWidth), `${name} ${size}`)
        .toBeLessThanOrEqual(sizes[size].width);
    }
  }
}

test('a new install, signed in by the link that serve printed, explains each empty page', async ({ page }) => {
  await page.goto(setting('CONSOLE'));
  await expect(page.getByLabel('Approver token')).toBeVisible();
  await inspect(page, 'sign-in');
  await page.goto(setting('FRESH_LINK'));
  const pages = {
    Inbox: 'Nothing is waiting for you',
    Chat: 'No model is set up',
    Runs: 'No runs yet',
    Dashboard: 'No calls in this period',
    Audit: 'Sign in',
    Tools: 'No MCP server is configured',
  };
  for (const [name, words] of Object.entries(pages)) {
    await page.getByRole('navigation', { name: 'Pages' }).getByRole('link', { name }).click();
    await expect(page.locator('main')).toContainText(words);
    await inspect(page, `empty-${name.toLowerCase()}`);
  }
});

test('every page is accessible when full', async ({ page }) => {
  const team = new Team('acme');
  const { run, call } = await team.injected();
  await team.call('ok', 'write_file', { path: 'notes/welding.md', content: '# Welding\n\nKeep the arc short.\n' }, run);
  const refunds = await team.open('Refund order 88213, which arrived damaged');
  await team.call('pending', 'issue_refund', { order: 88213, amount: 249.5, reason: 'Arrived damaged' }, refunds);
  await team.call('denied', 'issue_refund', { order: 88213, amount: 24950 }, refunds);
  const quote = await team.open('Send the revised quote to office@metalworks.example');
  const body = 'Hello,\n\nThe revised quote is 4,200 for 60 brackets, delivered by 14 March.\n\nKind regards';
  const mail = await team.call(
    'pending',
    'send_email',
    { to: 'office@metalworks.example', cc: ['sales@acme.example'], subject: 'Revised quote', body },
    quote,
  );
  await team.send('dana', '/v1/grants', {
    tool: 'send_email',
    caller: 'assistant',
    arguments: { to: 'sales@acme.example' },
    uses: 20,
  });
  await team.decide(await team.call('pending', 'book_courier', { parcel: 'P-2291', day: 'Friday' }, quote), true);
  const approved = await team.call('pending', 'deploy', { version: 12 }, quote);
  await team.decide(approved, true);
  const chat = await team.send('dana', '/api/safe-agent', { message: 'Save a note called Travel: buy a rail pass' });
  await team.send('dana', '/api/safe-agent', {
    sessionId: (chat as { sessionId?: string }).sessionId,
    message: 'Delete note 1',
  });
  const crm = await team.open(
    'Example Metalworks has a new phone number, +1 202 555 0188. Update it and hand them to support.',
  );
  await team.call('pending', 'update_contact', { id: 'c_1042', phone: '+1 202 555 0188', owner: 'support' }, crm);

  await team.visit(page, '/inbox');
  const pages = {
    inbox: ['/inbox', '.decide .main:enabled'],
    mail: [`/inbox/${mail}`, '.decide .main:enabled'],
    approved: [`/calls/${approved}`, '.decide .main:enabled'],
    chat: ['/chat', '.decide .main:enabled'],
    runs: ['/runs', 'tbody tr'],
    run: [`/runs/${run}`, 'cs-workspace cs-diff'],
    dashboard: ['/dashboard', '.retro summary'],
    audit: ['/audit', 'tbody tr'],
    tools: ['/tools', 'cs-time-left'],
    blocked: [`/inbox/${call}`, '.decide .main:enabled'],
  } as const;
  for (const [name, [path, ready]] of Object.entries(pages)) {
    await page.goto(path);
    await expect(page.locator(ready).first()).toBeVisible();
    await inspect(page, name);
  }
  await button(page, 'Override…').click();
  await inspect(page, 'override');

  await page.setViewportSize(sizes.phone);
  await page.goto('/inbox');
  await expect(page.locator('.queue li')).toHaveCount(4);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/list-phone-light.png` });
  await page.getByRole('link', { name: 'Update contact' }).click();
  await expect(button(page, 'Approve')).toBeInViewport();
  await expect(page.locator('cs-diff')).toBeInViewport({ ratio: 1 });
});
