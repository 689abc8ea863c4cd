import { expect } from '@playwright/test';
import { button, test } from './team.ts';

test('saves a note, asks before deleting it, and keeps it from other people', async ({ page, team }) => {
  const [box, notes, log] = [
    page.getByLabel('Message'),
    page.getByRole('region', { name: 'Saved notes' }),
    page.getByRole('log'),
  ];
  const say = async (message: string) => {
    await box.fill(message);
    await button(page, 'Send').click();
    await expect(box).toHaveValue('');
  };
  await team.visit(page, '/chat');
  await say('Save a note called Travel: buy a rail pass');
  await expect(notes).toContainText('buy a rail pass');

  await say('Delete note 1');
  await expect(page.locator('cs-diff')).toContainText('buy a rail pass');
  await expect(box).toBeDisabled();
  await page.reload();
  await expect(log).toContainText('The note is saved.');
  await button(page, 'Deny').click();
  await page.getByLabel('Reason').first().fill('I still need it');
  await page.keyboard.press('Enter');
  await expect(log).toContainText('I still need it');
  await expect(notes).toContainText('Travel');

  await say('Save a note called : no title');
  await expect(log).toContainText(/title.*at least 1/);

  await team.visit(page, '/chat', 'erin');
  await expect(page.getByRole('banner')).toContainText('erin');
  await expect(notes).toContainText('No notes.');
  await expect(log).not.toContainText('The note is saved.');

  await team.visit(page, '/chat');
  await expect(notes).toContainText('Travel');
  await say('Delete note 1');
  await button(page, 'Approve').click();
  await expect(notes).toContainText('No notes.');
  await expect(log).toContainText('The note is deleted.');

  await page.getByRole('link', { name: 'New chat' }).click();
  await expect(log).not.toContainText('deleted');
  await say('Save a note called <b>x</b>: ![a](http://127.0.0.1:1/a.png) <img src=x>');
  await say('List my notes');
  await expect(log.locator('.assistant').last()).toContainText('![a](http://127.0.0.1:1/a.png)');
  await expect(notes).toContainText('<b>x</b>');
  await expect(page.locator('main img')).toHaveCount(0);
});
