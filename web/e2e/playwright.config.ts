import { defineConfig } from '@playwright/test';

// `go test ./internal/console -run Browser` starts the servers, and then these tests.
export default defineConfig({
  outputDir: '../test-results',
  testMatch: process.env.MEASURE ? '*.measure.ts' : '*.spec.ts',
  reporter: 'list',
  workers: 1,
  timeout: 180_000,
  expect: { timeout: 20_000 },
  use: {
    baseURL: process.env.CONSOLE,
    viewport: { width: 1360, height: 860 },
    locale: 'en-US',
    actionTimeout: 20_000,
    launchOptions: { executablePath: process.env.CHROMIUM },
  },
});
