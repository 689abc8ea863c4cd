import { effect, inject, Injectable, signal, untracked } from '@angular/core';
import { Api, ApiError, type Schema } from './client';

/** Knows who is signed in. */
@Injectable({ providedIn: 'root' })
export class Session {
  private readonly api = inject(Api);
  /** The person, or null for nobody. It is undefined until the server has said. */
  readonly caller = signal<Schema['Caller'] | null | undefined>(undefined);
  /** Why the last attempt to learn who is signed in, or to use a link, failed. */
  readonly error = signal<Error | undefined>(undefined);

  constructor() {
    effect(() => {
      if (!this.api.refusals() || !untracked(this.caller)) return;
      this.caller.set(null);
      this.error.set(new Error('Your session has ended. Sign in again.'));
    });
    // Another tab has signed in or out, so this one would show one person and act as another.
    addEventListener('storage', () => {
      location.reload();
    });
    addEventListener('hashchange', () => {
      if (location.hash.startsWith('#code=')) location.reload();
    });
  }

  /** Uses the one-time code of a sign-in link, or else resumes the session that the browser holds. */
  async start(code: string | null): Promise<void> {
    try {
      if (code) await this.signIn({ code });
    } catch (error) {
      this.error.set(error as Error);
    }
    try {
      if (!this.caller()) this.caller.set(this.api.key ? (await this.api.get('/v1/me')).caller : null);
    } catch (error) {
      this.caller.set(null);
      if (!(error instanceof ApiError && error.status === 401)) this.error.set(error as Error);
    }
  }

  async signIn(body: Schema['Credentials']): Promise<void> {
    const { caller, key } = await this.api.post('/v1/session', { body });
    this.api.key = key;
    this.error.set(undefined);
    this.caller.set(caller);
  }

  async signOut(): Promise<void> {
    await this.api.call('delete', '/v1/session');
    this.api.key = null;
    location.assign('/');
  }

  has(role: 'approver' | 'admin'): boolean {
    return this.caller()?.roles?.includes(role) ?? false;
  }
}
