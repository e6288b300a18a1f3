package test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var screenshot = flag.String("screenshot", "", "write the status page during a failover to this `file`")

const allServed = `^Every cell is served$`

func TestTheStatusPageNamesADeadNodeWhileViewsChange(t *testing.T) {
	t.Parallel()
	c := startCluster(t, t.TempDir(), 3, "--lease", "10s", "--replicas", "3")
	page := openTab(t, c[0].address, desktop)
	page.await("#verdict", allServed)
	page.await("#start", "picket put --endpoints "+c[0].address)
	page.await("#nodes", `(?s)(n\d ready .*writes \d cells? · lease \d+.s · clock [-+]\d+\.\d.ms.*){3}`)
	page.await("#cells .view", `^(view \d+\.\d+: 2 of n\d, n\d, n\d; lag.\d\.\d.s\s*){6}$`)
	require.NotContains(t, page.text("main"), "$", "a directory has no bill")
	b := openBank(t.Context(), c.dial())
	page.await(".legend", `answer: now [1-9]\d*, peak [1-9]`)
	page.await("#start", `^$`)
	selected := page.selectText("#cells li:last-child code")
	if *screenshot != "" {
		time.Sleep(45 * time.Second) // for the plots to fill
	}

	kill(c[1].process)
	page.await("#verdict", `n2 (is|and)`)
	killed := time.Now()
	page.await("#events", `deposed the silent node n2`)
	page.await("#cells .view", `^(view \d+\.\d+: 2 of n[13], n[13]; lag.\d\.\d.s\s*){6}$`)
	if *screenshot != "" {
		time.Sleep(3 * time.Second)
		evaluate[bool](page, `getSelection().removeAllRanges(), true`)
		page.photograph(*screenshot)
		selected = page.selectText("#cells li:last-child code")
	}
	b.awaitTransfers(t)
	b.close(t)
	// This outlasts the dead node's lease.
	for time.Since(killed) < 30*time.Second {
		page.awaitRefresh()
		require.Regexp(t, `n2 (is|and)`, page.text("#verdict.warning, #verdict.bad"))
	}
	require.Equal(t, selected, page.selection())
	require.Equal(t, 3, evaluate[int](page, `[...document.querySelectorAll("path")].filter(p => p.getBBox().height > 0).length`))

	page.open(c[2].address)
	page.await("#verdict", `^Every cell is served · n2 is down$`)
	page.await("#problems", `n2 is down\. It was last heard of at [\d:]+ UTC.* Start it again`)
	page.await("#nodes", `n2 down `+c[1].address)
	c[1].start()
	page.await("#nodes", `n2 ready`)
	page.await("#verdict", allServed)
	c[1].stop()
	page.await("#nodes b", `^n1\nn3$`)
	page.await("#verdict", allServed)
	page.requireNoErrors()
}

// manyBorders returns the 199 of 200 cells. Most are long and differ only near their ends, and the last two read from right to left.
func manyBorders() (borders []string) {
	borders = append(borders, "<script>alert(1)</script>")
	for i := range 196 {
		borders = append(borders, fmt.Sprintf("registry/customresourcedefinitions/example.com/tenants/%03d/orders", i))
	}
	return append(borders, "אבג", "שלום")
}

func TestTheStatusPageShows200CellsOnAPhoneWhileNodesDie(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	newCLI(t, store).run("init", "--split-at", strings.Join(manyBorders(), ","))
	// The lease outlasts the test, so the cells that wait for it stay out of service.
	c := startCluster(t, store, 3, "--lease", "10m")
	page := openTab(t, c[0].address, phone)
	page.await("#verdict", allServed)
	page.await("#cells .holder", `^(on n[123], epoch \d+\s*){200}$`)
	requireNarrow := func() {
		require.Empty(t, evaluate[[]string](page, `[...document.querySelectorAll("body *")]
			.filter(e => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML)`))
	}
	requireNarrow()
	requireLegibleBorders(page)

	// The reader is far down the page, has opened one border, and has selected another.
	const card = "#cells li:nth-child(150)"
	evaluate[bool](page, fmt.Sprintf(`(e => (e.scrollIntoView({block: "center"}), e.focus(), e.click(), true))(document.querySelector("%s summary"))`, card))
	selected := page.selectText(card + " .border + .border summary bdi")
	requireUndisturbed := func() {
		page.requireInView(card)
		require.Contains(t, page.text(card), manyBorders()[148])
		require.True(t, evaluate[bool](page, fmt.Sprintf(`document.activeElement.matches("%s summary")`, card)), "the focus")
		require.Equal(t, selected, page.selection())
	}
	page.awaitRefresh()
	requireUndisturbed()

	c[1:].killAll() // each is the other's witness, so their cells wait for the lease
	page.await("#verdict", `^\d+ of 200 cells out of service · n[23] .*n[23] `)
	page.await("#problems", `Out of service: cells \d+, .*\. n[23] has the lease, and does not answer\. The lease ends in \d+.s\. Start n[23] again`)
	page.await("#cells .out", `out of service, leased to n[23]`)
	page.requireInView("#verdict")
	requireUndisturbed()
	requireNarrow()
	require.Equal(t, 1, evaluate[int](page, `document.scripts.length`))
	for _, name := range evaluate[[]string](page, `performance.getEntriesByType("resource").map(r => r.name)`) {
		require.True(t, strings.HasPrefix(name, "http://"+c[0].address+"/"), name)
	}
	page.requireNoErrors()

	kill(c[0].process)
	page.await("#stale", "stopped answering")
	page.requireInView("#stale")
	require.Empty(t, page.text("#verdict"), "it is out of date")
	requireUndisturbed()
}

func requireLegibleBorders(page *tab) {
	starts := evaluate[[]string](page, `[...document.querySelectorAll("#cells .holder + .border")].map(e => e.innerText)`)
	require.Len(page.t, slices.Compact(slices.Sorted(slices.Values(starts))), 200, "no two look the same")
	require.Contains(page.t, starts[1], "<script>alert(1)</script>")
	require.Regexp(page.t, `from\s+אבג\s+below\s+שלום`, page.text("#cells li:nth-child(199)"))
	require.True(page.t, evaluate[bool](page, `(([from, below]) => from.bottom <= below.top)(
		[...document.querySelectorAll("#cells li:nth-child(199) code")].map(e => e.getBoundingClientRect()))`), "a cell's start is above its end")
}

// startGate returns the address of a proxy before a node. While the status is not 0, it answers with that instead.
func startGate(t *testing.T, address string, status *atomic.Int64) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := int(status.Load()); code != 0 {
			http.Error(w, http.StatusText(code), code)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestTheStatusPageAsksForALoginWhenItIsRefused(t *testing.T) {
	t.Parallel()
	var status atomic.Int64
	page := openTab(t, startGate(t, startCluster(t, t.TempDir(), 1)[0].address, &status), desktop)
	for _, step := range []struct {
		status  int64
		warning string
	}{
		{http.StatusUnauthorized, `^A login is needed`},
		{http.StatusBadGateway, `HTTP 502`},
		{http.StatusForbidden, `^A login is needed`},
		{0, `^$`},
	} {
		status.Store(step.status)
		page.await("#stale", step.warning)
	}
	page.await("#verdict", allServed)
}

func TestTheStatusPageFollowsABucketOutage(t *testing.T) {
	proxy := startBadBucket(t, startMinIO(t), troubles{})
	n := startCluster(t, s3Store, 1)[0]
	page := openTab(t, n.address, desktop)
	page.await("#verdict", allServed)
	page.await("#cost", `^\$[1-9]`)

	proxy.set(troubles{stalled: true})
	page.await("#verdict.bad", `^6 of 6 cells out of service · The store is failing · n1 is not ready$`)
	page.await("#problems", `(?s)The store is failing\. n1 cannot read it: .*Out of service: cells 1, 2, 3, 4, 5 and 6\. No node can take a cell without the store`)
	page.await("#cells .holder", `^(out of service\s*){6}$`)
	page.await("#stale", `^$`)

	proxy.set(troubles{})
	page.await("#verdict", allServed)
	page.requireNoErrors()
}
