import { Component, computed, inject, linkedSignal, signal } from '@angular/core';
import { RouterLink } from '@angular/router';
import { Api } from '../../api/client';
import { query } from '../../api/query';
import { Badge } from '../../call/badge';
import { count, plural } from '../../ui/format';
import { Empty, Problem } from '../../ui/note';
import { Text } from '../../ui/text';
import { Ago } from '../../ui/time';
import { Grants } from './grants';
import { Trial } from './trial';

const pageSize = 40;

/** The tools and their risks, the servers behind them, and the grants in force. */
@Component({
  selector: 'cs-tools',
  imports: [Ago, Badge, Empty, Grants, Problem, RouterLink, Text, Trial],
  host: { class: 'page' },
  template: `
    <header class="page-head">
      <div>
        <h1>Tools</h1>
        <p>What agents can call, and how much harm a mistake could do.</p>
      </div>
    </header>
    <cs-problem [error]="catalog.error()" />
    @if (catalog.value(); as c) {
      <div class="columns">
        <section class="card" aria-labelledby="tools">
          <div class="head">
            <h2 id="tools" class="grow">{{ plural(found().length, 'tool') }}</h2>
            <input
              #box
              type="search"
              aria-label="Find a tool"
              placeholder="Find a tool"
              (input)="search.set(box.value)"
            />
          </div>
          <ul class="rows">
            @for (tool of found().slice(0, most()); track tool.name) {
              <li class="tool">
                <div class="row">
                  <b><cs-text class="mono" name [value]="tool.name" /></b>
                  <cs-badge of="risk" [word]="tool.risk" />
                  @if (tool.fault) {
                    <span class="badge bad">Disabled</span>
                  }
                  @if (tool.change) {
                    <a class="badge bad" [routerLink]="['/inbox', 'tool:' + tool.name]">Changed: review it</a>
                  }
                </div>
                <button
                  type="button"
                  class="button small"
                  [attr.aria-label]="'Try ' + tool.name"
                  (click)="trial.open(tool)"
                >
                  Try
                </button>
                <p class="about"><cs-text [value]="tool.fault || tool.description" [limit]="220" /></p>
                <p class="about muted small">
                  {{ tool.server || 'built in' }} · {{ tool.trusted ? 'trusted' : 'untrusted' }} output
                  {{ tool.previews ? '· has a preview' : '' }}
                  {{ tool.destinations?.length ? '· destinations: ' + tool.destinations?.join(', ') : '' }}
                </p>
              </li>
            }
            @if (found().length > most()) {
              <li>
                <button type="button" class="link" (click)="most.set(most() + 200)">
                  Show more ({{ count(found().length - most()) }} left)
                </button>
              </li>
            }
          </ul>
          @if (!found().length) {
            <cs-empty icon="tools" [heading]="c.tools.length ? 'No tool matches' : 'No tools'">
              Add MCP servers under <code>servers</code> in the config, or run <code>countersign init</code>.
            </cs-empty>
          }
        </section>
        <div class="stack first">
          <section class="card" aria-labelledby="servers">
            <h2 id="servers" class="head">Servers</h2>
            <ul class="rows">
              @for (server of c.servers; track server.name) {
                <li>
                  <div class="row">
                    <b class="grow">{{ server.name }}</b>
                    <cs-badge of="health" [word]="server.state" />
                  </div>
                  <p class="muted small">
                    {{ plural(server.tools, 'tool') }} ·
                    {{ server.restarts ? plural(server.restarts, 'restart') + ' ·' : '' }} since
                    <cs-ago [time]="server.since" />
                  </p>
                  @if (server.error) {
                    <p class="small bad toned"><cs-text [value]="server.error" [limit]="300" /></p>
                  }
                  @if (server.stderr) {
                    <details>
                      <summary>What it printed</summary>
                      <pre><cs-text [value]="server.stderr" /></pre>
                    </details>
                  }
                </li>
              } @empty {
                <li class="muted">No MCP server is configured.</li>
              }
            </ul>
          </section>
          <cs-grants />
        </div>
      </div>
    }
    <cs-trial #trial />
  `,
})
export default class Tools {
  private readonly api = inject(Api);
  protected readonly catalog = query(
    () => null,
    () => this.api.get('/v1/tools'),
    { restMs: 5000 },
  );
  protected readonly search = signal('');
  protected readonly most = linkedSignal({ source: this.search, computation: () => pageSize });
  protected readonly found = computed(() => {
    const text = this.search().trim().toLowerCase();
    return (this.catalog.value()?.tools ?? [])
      .toSorted((a, b) => a.name.localeCompare(b.name))
      .filter((tool) => `${tool.name} ${tool.server ?? ''} ${tool.risk}`.toLowerCase().includes(text));
  });
  protected readonly count = count;
  protected readonly plural = plural;
}
