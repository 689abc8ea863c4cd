import { expect } from '@playwright/test';
import { test } from './team.ts';

// A measurement, not a test: it prints how long a request takes from the agent's call to a painted row.
test('time for a new request to appear', async ({ page, team }) => {
  await team.visit(page, '/inbox');
  await expect(page.getByText('Nothing is waiting for you')).toBeVisible();
  const times: number[] = [];
  for (let n = 0; n < 21; n++) {
    await page.waitForTimeout(300);
    const watch = await page.evaluateHandle((rows) => {
      const painted = new Promise<number>((resolve) => {
        new MutationObserver((_, watcher) => {
          if (document.querySelectorAll('.queue li').length <= rows) return;
          watcher.disconnect();
          requestAnimationFrame(() =>
            setTimeout(() => {
              resolve(Date.now());
            }),
          );
        }).observe(document.body, { childList: true, subtree: true });
      });
      return { painted };
    }, n);
    const sent = Date.now();
    await team.call('pending', 'issue_refund', { order: n });
    times.push((await watch.evaluate(({ painted }) => painted)) - sent);
  }
  times.sort((a, b) => a - b);
  console.log(`a new request appears in ${times[10] ?? 0} ms (median of 21; slowest ${times[20] ?? 0} ms)`);
});
