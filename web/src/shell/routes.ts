import type { Routes, UrlMatcher } from '@angular/router';

/** Matches a page with or without an id, as one route, so that the page stays in place between the two. */
function withOptionalId(page: string): UrlMatcher {
  return (segments) => {
    const [first, id] = segments;
    return first?.path === page && segments.length <= 2 ? { consumed: segments, posParams: id && { id } } : null;
  };
}

export const routes: Routes = [
  { matcher: withOptionalId('inbox'), title: 'Inbox', loadComponent: () => import('../pages/inbox/inbox') },
  { path: 'chat', title: 'Chat', loadComponent: () => import('../pages/chat') },
  { path: 'runs', title: 'Runs', loadComponent: () => import('../pages/runs/runs') },
  { path: 'runs/:id', title: 'Run', loadComponent: () => import('../pages/runs/run') },
  { path: 'calls/:id', title: 'Call', loadComponent: () => import('../pages/call') },
  { path: 'dashboard', title: 'Dashboard', loadComponent: () => import('../pages/dashboard/dashboard') },
  { path: 'audit', title: 'Audit', loadComponent: () => import('../pages/audit') },
  { path: 'tools', title: 'Tools', loadComponent: () => import('../pages/tools/tools') },
  { path: '**', redirectTo: 'inbox' },
];
