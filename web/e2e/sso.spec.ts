import { expect, test, type Page } from '@playwright/test';
import { button, setting } from './team.ts';

/** Sends a request as an agent whose JWT says that it acts for uma. */
async function agent(path: string, body?: object): Promise<{ id: string; status: string }> {
  const response = await fetch(setting('SSO_AGENTS') + path, {
    method: body ? 'POST' : 'GET',
    headers: { Authorization: `Bearer ${setting('SSO_JWT')}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
  });
  return (await response.json()) as { id: string; status: string };
}

async function signOn(page: Page, path: string, name: string, groups: string): Promise<void> {
  await page.goto(setting('SSO_CONSOLE') + path);
  await page.getByRole('link', { name: 'Continue with Acme' }).click();
  await page.getByLabel('Name').fill(name);
  await page.getByLabel('Groups').fill(groups);
  await button(page, 'Log in').click();
}

test('signs people in at the provider, and takes two of them to approve', async ({ page }) => {
  await agent('/v1/calls', { tool: 'save_note', arguments: { title: 'Travel', text: 'a rail pass' } });
  const call = await agent('/v1/calls', { tool: 'delete_note', arguments: { id: '1' } });
  expect(call.status).toBe('pending');
  const path = `/inbox/${call.id}`;

  for (const [name, outcome] of [
    ['uma', 'does not let uma@acme.example approve'],
    ['vic', 'Approved by vic@acme.example'],
    ['wen', 'Nothing is waiting for you'],
  ] as const) {
    expect((await agent(`/v1/calls/${call.id}`)).status).toBe('pending');
    await signOn(page, path, name, 'approvers');
    await expect(page.getByRole('banner')).toContainText(`${name}@acme.example`);
    await expect(page).toHaveURL(setting('SSO_CONSOLE') + path);
    await page.reload();
    await expect(page.getByRole('main')).toContainText('It takes 2 approvals');
    await button(page, 'Approve').click();
    await expect(page.getByRole('main')).toContainText(outcome);
    await button(page, 'Sign out').click();
    await expect(page.getByRole('heading', { name: 'Sign in' })).toBeVisible();
  }
  expect((await agent(`/v1/calls/${call.id}?wait=20s`)).status).toBe('ok');
});

test('tells a person without a role why they are not signed in', async ({ page }) => {
  await signOn(page, '/', '<b>guest</b>', 'visitors');
  await expect(page.getByRole('main')).toContainText('<b>guest</b>@acme.example has no role here');
  await page.getByRole('link', { name: 'Back to the console' }).click();
  await expect(page.getByRole('heading', { name: 'Sign in' })).toBeVisible();
});
