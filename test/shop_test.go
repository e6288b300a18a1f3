package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/lease"
)

var shopBuild = build("shop", "..", "./examples/shop")

// A shopInstance is a process of examples/shop.
type shopInstance struct {
	address string
	process *exec.Cmd
}

func shopStart(t *testing.T, store string) shopInstance {
	program, err := shopBuild()
	require.NoError(t, err)
	s := shopInstance{address: freeAddress(t)}
	s.process = exec.Command(program, "-store", store, "-listen", s.address)
	s.process.Env = append(os.Environ(), "HOME="+t.TempDir(), "XDG_CACHE_HOME=")
	background(t, s.process)
	await(t, func() error { return getOK("http://" + s.address + "/totals") })
	return s
}

// send returns the reply to a request that has succeeded.
func (s shopInstance) send(method, path, token, body string) (string, error) {
	request, err := http.NewRequest(method, "http://"+s.address+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }() // it has been read
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", response.Status, reply)
	}
	return strings.TrimSpace(string(reply)), err
}

// awaitWitnesses returns once every process's lease names one, so that a kill does not have to wait out that lease.
func awaitWitnesses(t *testing.T, store string) {
	c := bucket.NewClient(openDriver(t, store))
	await(t, func() error {
		entries, err := c.ListAll(t.Context(), lease.TenurePrefix)
		for i := 0; i < len(entries) && err == nil; i++ {
			var stored bucket.Text[lease.NodeRecord]
			stored, err = lease.ReadNode(t.Context(), c, entries[i].Key)
			if err == nil && len(stored.Value.Witnesses.Members) == 0 {
				err = fmt.Errorf("%s names no witness", entries[i].Key)
			}
		}
		return err
	})
}

func TestTheShopSellsOnceThroughAKillAndStopsCleanly(t *testing.T) {
	store := t.TempDir()
	victim, survivor := shopStart(t, store), shopStart(t, store)
	awaitWitnesses(t, store)
	_, err := victim.send(http.MethodPut, "/stock/apple", "", `{"quantity": 1000}`)
	require.NoError(t, err)
	reply, err := victim.send(http.MethodPost, "/sessions", "", `{"email": "ada@example.com"}`)
	require.NoError(t, err)
	var session struct{ Token string }
	require.NoError(t, json.Unmarshal([]byte(reply), &session))

	// A customer who gets no answer sends the same order to the other instance.
	var customers errgroup.Group
	customers.SetLimit(8)
	for id := range 100 {
		if id == 50 {
			kill(victim.process)
		}
		customers.Go(func() (err error) {
			for _, s := range []shopInstance{victim, survivor} {
				_, err = s.send(http.MethodPut, fmt.Sprint("/orders/", id), session.Token, `{"item": "apple", "quantity": 1}`)
				if err == nil {
					break
				}
			}
			return err
		})
	}
	require.NoError(t, customers.Wait())
	c := newCLI(t, store)
	require.Equal(t, "900", strings.TrimSpace(c.run("get", "stock/apple")))

	await(t, func() error { return c.command("get", "total/emails").Run() })
	require.NoError(t, survivor.process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, survivor.process.Wait())
	require.Equal(t, "100", strings.TrimSpace(c.run("get", "total/orders")))
	// The emails that the killed instance had taken are waiting for their time limit.
	emailed := strings.TrimSpace(c.run("get", "total/emails"))
	unfinished := strings.Count(c.run("scan", "queue/emails/ready/")+c.run("scan", "queue/emails/schedule/"), "\n")
	require.Equal(t, fmt.Sprint(100-unfinished), emailed)
}

func TestTheGuideQuotesTheShop(t *testing.T) {
	squeeze := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	files, err := filepath.Glob("../examples/shop/*.go")
	require.NoError(t, err)
	var source []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		source = append(source, text...)
	}
	guide, err := os.ReadFile("../docs/applications.md")
	require.NoError(t, err)
	quotes := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(guide, -1)
	require.NotEmpty(t, quotes)
	for _, quote := range quotes {
		found := strings.Contains(squeeze(source), squeeze(quote[1]))
		require.True(t, found, "the shop does not have:\n%s", quote[1])
	}
}
