package dashboard_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/hooklog/hooklog/internal/demo"
	"github.com/hooklog/hooklog/internal/testutil"
)

// startDemo runs hooklog demo until the test ends, and returns the link that it prints.
func startDemo(t *testing.T) (link string) {
	ctx, stop := context.WithCancel(context.Background())
	output, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- demo.Run(ctx, out, demo.Options{Listen: "127.0.0.1:0", Version: "test"})
		out.Close()
	}()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "/portal/") {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return strings.TrimSpace(lines.Text())
		}
	}
	t.Fatal("the demo printed no link")
	return ""
}

// Its screenshot is the manual's.
func TestTheDemosLinkOpensSampleData(t *testing.T) {
	t.Parallel()
	testutil.RequireProgram(t, "chromium")
	link := startDemo(t)
	b := newBrowser(t)
	b.open(link)
	b.waitForText("main", "The demo's receiver", "Healthy", "Paused", "Test delivered", "Test not delivered")
	b.follow("Billing service")
	b.waitForText("#log", "Delivered", "dead letter", "6 of 6") // it was retried once
	if screenshots != "" {
		run(b, chromedp.EmulateViewport(1320, 841))
		if err := os.WriteFile(filepath.Join(screenshots, "dashboard.png"), run(b, chromedp.CaptureScreenshot()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b.follow("Redeliveries")
	b.waitForText("#log", "Still failing")
}
