package test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/storage/lease"
)

var screenshot = flag.String("screenshot", "", "write the status page during a failover to this `file`")

// A tab is headless Chromium, which can reach only loopback.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

func openTab(t *testing.T, address string) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program(t, "chromium")), chromedp.NoSandbox,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	b := &tab{t: t, ctx: ctx}
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1240, 700)))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			b.mu.Lock()
			if err == nil {
				b.complaints = append(b.complaints, fmt.Sprint(message))
			}
			b.mu.Unlock()
		}
	}()
	require.NoError(t, chromedp.Do(ctx, chromedp.Navigate("http://"+address)))
	return b
}

func evaluate[T any](b *tab, expression string) T {
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err)
	return value
}

// await waits for the page to bring itself up to date, until the visible text of some element matches.
func (b *tab) await(selector, pattern string) {
	b.t.Helper()
	await(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](
			fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join("\n")`, selector)))
		if err == nil && !regexp.MustCompile(pattern).MatchString(text) {
			err = fmt.Errorf("%s does not match %s: %q", selector, pattern, text)
		}
		return err
	})
}

func (b *tab) requireNoErrors() {
	b.mu.Lock()
	defer b.mu.Unlock()
	require.Empty(b.t, b.complaints, "the console")
}

func TestTheStatusPageFollowsAFailover(t *testing.T) {
	store := t.TempDir()
	c := startCluster(t, store, 3, "--lease", "6s")
	b, page := openBank(t.Context(), c.dial()), openTab(t, c[0].address)
	page.await("#verdict", "Every cell is served")
	page.await("#keys .writer", `^(writer, epoch \d+\s+lease [1-6] s\s*){6}$`)
	page.await("#nodes", `(?s)(n\d\s.*ready\s+[-+]\d+\.\d ms\s+\$[1-9].*){3}`)

	c[1:].killAll() // each is the other's witness, so their cells wait for the lease
	page.await("#keys .silent", `not serving, epoch \d+\s+lease \d s`)
	page.await("#verdict", `[1-5] of 6 cells out of service`)
	page.await("#nodes", `n2\s+\S+\s+not answering`)
	page.await("#verdict", "Every cell is served")
	page.await("#events", `n1 took cell \d, at epoch [2-9]`)
	b.awaitTransfers(t)
	b.close(t)
	require.Equal(t, 3, evaluate[int](page, `[...document.querySelectorAll("path")].filter(p => p.getBBox().height > 0).length`))

	// A node refuses such a name, so it comes from the store.
	c[0].run("split", "<script>alert(1)</script>")
	tenure := lease.Name{ID: "1", Node: "<script>alert(2)", Address: freeAddress(t), Duration: time.Minute}
	require.NoError(t, os.WriteFile(filepath.Join(store, tenure.Key()), nil, 0o600))
	page.await("#keys code", `<script>alert\(1\)</script>`)
	page.await("#nodes", `<script>alert\(2\)`)
	require.Equal(t, 1, evaluate[int](page, `document.scripts.length`))
	for _, name := range evaluate[[]string](page, `performance.getEntriesByType("resource").map(r => r.name)`) {
		require.True(t, strings.HasPrefix(name, "http://"+c[0].address+"/"), name)
	}
	page.requireNoErrors()

	kill(c[0].process)
	page.await("#stale", "stopped answering")
}

func TestTheStatusPageShowsViewsChange(t *testing.T) {
	c := startCluster(t, t.TempDir(), 3, "--lease", "30s", "--replicas", "3")
	b, page := openBank(t.Context(), c.dial()), openTab(t, c[0].address)
	page.await("#keys .backup", `^(backup\s*){12}$`)
	if *screenshot != "" {
		time.Sleep(45 * time.Second) // for the plots to fill
	}
	kill(c[1].process)
	page.await("#events", `deposed the silent node n2`)
	page.await("#keys", `(view \d+\.\d+: 2 of n[13], n[13]; lag.\d\.\d.s\s*){6}`)
	if *screenshot != "" {
		time.Sleep(3 * time.Second)
		image, err := chromedp.Run(page.ctx, chromedp.FullScreenshot(100))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(*screenshot, image, 0o600))
	}
	b.close(t)
	page.requireNoErrors()
}
