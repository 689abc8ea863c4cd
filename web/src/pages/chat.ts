import {
  afterRenderEffect,
  Component,
  computed,
  effect,
  type ElementRef,
  inject,
  input,
  signal,
  untracked,
  viewChild,
} from '@angular/core';
import { Router, RouterLink } from '@angular/router';
import { Api, ApiError, type Schema } from '../api/client';
import { query } from '../api/query';
import { Badge } from '../call/badge';
import { Request, versionOf } from '../call/request';
import { pageOf } from '../call/words';
import { words } from '../ui/format';
import { Icon } from '../ui/icon';
import { Empty, Note, Problem } from '../ui/note';
import { Task } from '../ui/task';
import { Text } from '../ui/text';

type Chat = Schema['Chat'];

/** The id in the address of a chat that has no message yet. */
const fresh = 'new';

/** A conversation with the model, whose calls go through the gate. */
@Component({
  selector: 'cs-chat',
  imports: [Badge, Empty, Icon, Note, Problem, Request, RouterLink, Text],
  host: { class: 'page chat' },
  templateUrl: './chat.html',
})
export default class ChatPage {
  /** The chat to show. Without it, the latest. */
  readonly id = input<string>();

  private readonly api = inject(Api);
  private readonly router = inject(Router);
  private readonly box = viewChild<ElementRef<HTMLTextAreaElement>>('box');

  protected readonly chat = signal<Chat | undefined>(undefined);
  protected readonly error = signal<Error | undefined>(undefined);
  protected readonly sending = new Task();
  protected readonly working = computed(() => this.sending.busy() || this.chat()?.status === 'working');
  protected readonly locked = computed(() => !this.chat()?.model || this.chat()?.paused === true);
  protected readonly chats = query(
    () => this.chat()?.sessionId,
    () => this.api.get('/api/safe-agent/chats'),
    { restMs: 10_000 },
  );
  /** The calls that wait, in full, so that they are decided as in the inbox. */
  protected readonly waiting = query(
    () => this.chat()?.actions.map(({ id }) => id) ?? [],
    (ids, signal) => Promise.all(ids.map((id) => this.api.get('/v1/calls/{id}', { path: { id }, signal }))),
  );

  protected readonly examples = ['Save a note called Travel: buy a rail pass', 'List my notes', 'Delete note 1'];
  protected readonly fresh = fresh;
  protected readonly pageOf = pageOf;
  protected readonly versionOf = versionOf;
  protected readonly words = words;

  constructor() {
    effect((onCleanup) => {
      const [id, stop] = [this.id(), new AbortController()];
      untracked(() => void this.follow(id, stop.signal));
      onCleanup(() => {
        stop.abort();
      });
    });
    const length = computed(() => `${this.chat()?.transcript.length ?? 0} ${this.waiting.value()?.length ?? 0}`);
    afterRenderEffect(() => {
      length();
      untracked(this.box)?.nativeElement.form?.scrollIntoView({ block: 'nearest' });
    });
  }

  protected press(event: KeyboardEvent): void {
    if (event.key === 'Enter' && !event.shiftKey && !event.isComposing) this.submit(event);
  }

  protected submit(event: Event): void {
    event.preventDefault();
    const box = this.box()?.nativeElement;
    if (!box?.value.trim() || this.working()) return;
    const message = box.value;
    void this.send(message).then((sent) => {
      if (sent && box.value === message) box.value = '';
    });
  }

  protected send(message: string): Promise<boolean> {
    return this.sending.run(async () => {
      const sessionId = this.chat()?.sessionId || undefined;
      const chat = await this.api.post('/api/safe-agent', { body: { sessionId, message, async: true } });
      this.take(chat);
      await this.router.navigate([], { queryParams: { id: chat.sessionId }, replaceUrl: true });
    });
  }

  private take(chat: Chat): void {
    this.chat.update((shown) => (shown?.sessionId === chat.sessionId && shown.version > chat.version ? shown : chat));
  }

  /** Waits for each new version of the chat, until stopped. */
  private async follow(id: string | undefined, signal: AbortSignal): Promise<void> {
    const stopped = () => signal.aborted;
    for (
      let query: { sessionId?: string; after?: number; wait?: string } = { sessionId: id === fresh ? '' : id };
      !stopped();
    ) {
      try {
        const chat = await this.api.get('/api/safe-agent', { query, signal });
        this.error.set(undefined);
        if (id === fresh) {
          // Of the latest chat, only the person's notes and the model apply.
          const blank = {
            sessionId: '',
            transcript: [],
            actions: [],
            status: 'done',
            paused: false,
            version: 0,
          } satisfies Partial<Chat>;
          this.chat.set({ ...blank, text: '', draft: '', run: '', notes: chat.notes, model: chat.model });
          return;
        }
        this.take(chat);
        if (!chat.sessionId) return;
        query = { sessionId: chat.sessionId, after: chat.version, wait: '25s' };
      } catch (error) {
        if (stopped()) return;
        this.error.set(error as Error);
        if (error instanceof ApiError && error.status >= 400 && error.status < 500) return;
        await new Promise((resolve) => setTimeout(resolve, 2000));
      }
    }
  }
}
