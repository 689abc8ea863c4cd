import { inject, Injectable, signal } from '@angular/core';
import { Clock } from '../ui/time';
import { isObject, parseExact } from './json';
import type { components, paths } from './schema';

/** The API's types, by their names in the OpenAPI document. */
export type Schema = components['schemas'];

type Method = 'get' | 'post' | 'put' | 'delete';
type Path<M extends Method> = { [P in keyof paths]: paths[P] extends Record<M, object> ? P : never }[keyof paths];
type Json<T> = T extends { content: { 'application/json': infer Body } } ? Body : undefined;
type Answer<Op> = Op extends { responses: infer R } ? Json<R[keyof R & (200 | 201)]> : never;
type Request<Op> = (Op extends { parameters: { path?: infer P; query?: infer Q } }
  ? { path?: P; query?: Q }
  : never) & {
  body?: Op extends { requestBody?: infer B } ? Json<NonNullable<B>> : never;
  signal?: AbortSignal;
};

/** An answer other than success. Its status is 0 if none came. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
  }
}

const keyName = 'countersign-key';

/** Calls the console's API, with the types of its OpenAPI document. */
@Injectable({ providedIn: 'root' })
export class Api {
  private readonly clock = inject(Clock);
  /** Counts the answers that said that nobody is signed in. */
  readonly refusals = signal(0);

  /**
   * The half of the session that the cookie lacks. Browsers send a cookie to every port of a host,
   * but keep this to the console's own origin.
   */
  get key(): string | null {
    return localStorage.getItem(keyName);
  }

  set key(key: string | null) {
    if (key) localStorage.setItem(keyName, key);
    else localStorage.removeItem(keyName);
  }

  get<P extends Path<'get'>>(path: P, request?: Request<paths[P]['get']>) {
    return this.call('get', path, request);
  }

  post<P extends Path<'post'>>(path: P, request?: Request<paths[P]['post']>) {
    return this.call('post', path, request);
  }

  /** Sends a request and reads its JSON answer, with numbers kept exact. */
  async call<M extends Method, P extends Path<M>>(
    method: M,
    path: P,
    request?: Request<paths[P][M]>,
  ): Promise<Answer<paths[P][M]>> {
    const text = await (await this.open(method, path, request)).text();
    return (text ? parseExact(text) : undefined) as Answer<paths[P][M]>;
  }

  /** Sends a request and leaves the body of a successful answer unread. */
  async open<M extends Method, P extends Path<M>>(
    method: M,
    path: P,
    request?: Request<paths[P][M]>,
  ): Promise<Response> {
    const { body, signal, ...parameters } = (request ?? {}) as {
      path?: Record<string, string>;
      query?: Record<string, string | number | boolean | string[] | undefined>;
      body?: unknown;
      signal?: AbortSignal;
    };
    const url = path.replace(/\{(\w+)\}/g, (_, name: string) => encodeURIComponent(parameters.path?.[name] ?? ''));
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(parameters.query ?? {})) {
      if (value !== undefined && value !== '') query.set(name, String(value));
    }
    const key = this.key;
    const response = await fetch(query.size ? `${url}?${query}` : url, {
      method: method.toUpperCase(),
      headers: { 'Content-Type': 'application/json', 'Countersign-Key': key ?? '' },
      body: JSON.stringify(body),
      signal,
    }).catch(() => {
      const advice = method === 'get' ? 'Check that it is running.' : 'Reload to see whether this took effect.';
      throw new ApiError(0, `The server did not answer. ${advice}`);
    });
    this.clock.set(response.headers.get('Date'));
    if (response.ok) return response;
    if (response.status === 401 && key === this.key) this.refusals.update((n) => n + 1);
    throw new ApiError(response.status, await explain(response));
  }
}

async function explain(response: Response): Promise<string> {
  const problem = response.headers.get('Content-Type')?.includes('json') ? parseExact(await response.text()) : null;
  if (!isObject(problem) || typeof problem.detail !== 'string')
    return `The server answered with status ${response.status}.`;
  // The gate starts a message with its kind, which the status says already.
  return problem.detail.replace(/^(?:conflict|invalid|stopped|not found|forbidden): /, '');
}

/** Reads a stream of server-sent events, whose data is JSON on one line. */
export async function* events(response: Response): AsyncGenerator {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; reader;) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = (rest + value).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) if (line.startsWith('data:')) yield parseExact(line.slice('data:'.length));
  }
}
