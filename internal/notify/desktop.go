package notify

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

func desktop(ctx context.Context, m message) error {
	cmd := desktopCommand(ctx, runtime.GOOS, m)
	cmd.WaitDelay = time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("run %s: %w %.200s", cmd.Args[0], err, bytes.TrimSpace(out))
	}
	return nil
}

// toast shows the notification under PowerShell's own name, since Windows shows
// none for a program that is not in the Start menu.
const toast = `$ErrorActionPreference = 'Stop'; ` +
	`$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]; ` +
	`$xml = $manager::GetTemplateContent([Windows.UI.Notifications.ToastTemplateType]::ToastText02); ` +
	`$texts = $xml.GetElementsByTagName('text'); ` +
	`$texts.Item(0).InnerText = $env:COUNTERSIGN_TITLE; $texts.Item(1).InnerText = $env:COUNTERSIGN_TEXT; ` +
	`$xml.DocumentElement.SetAttribute('activationType', 'protocol'); $xml.DocumentElement.SetAttribute('launch', $env:COUNTERSIGN_LINK); ` +
	`$manager::CreateToastNotifier('{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe').Show([Windows.UI.Notifications.ToastNotification]::new($xml))`

// desktopCommand passes the message as data, and never as part of a script.
func desktopCommand(ctx context.Context, system string, m message) *exec.Cmd {
	switch system {
	case "darwin":
		return exec.CommandContext(ctx, "osascript",
			"-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run", "--", m.Data.Title, m.plain())
	case "windows":
		cmd := exec.CommandContext(ctx, "powershell", "-NoProfile", "-NonInteractive", "-Command", toast)
		cmd.Env = append(os.Environ(), "COUNTERSIGN_TITLE="+m.Data.Title, "COUNTERSIGN_TEXT="+m.Data.Text, "COUNTERSIGN_LINK="+m.Data.Link)
		return cmd
	default:
		// notify-send decodes backslash escapes in the body, and the desktop then reads markup.
		body := strings.ReplaceAll(escapeMarkup(m.plain()), `\`, `\\`)
		return exec.CommandContext(ctx, "notify-send", "--app-name=Countersign", "--", m.Data.Title, body)
	}
}
