package statuspage

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/storage/placement"
)

func TestOnePutASecondIsThirteenDollarsAMonth(t *testing.T) {
	now, seconds := time.Unix(2_000_000_000, 0), []journal.Second{{Unix: 1, Writes: 1e9}}
	for ago := int64(journal.Seconds - 1); ago >= 0; ago-- {
		seconds = append(seconds, journal.Second{Unix: now.Unix() - ago, Writes: 1})
	}
	require.Equal(t, "$13", dollars(monthlyCost(seconds, now)))
	require.Equal(t, "$13", dollars(monthlyCost(seconds[250:], now)), "a young node")
}

func TestWhatClientsAndNodesSayStaysText(t *testing.T) {
	now := time.Now()
	f := facts{now: now, members: placement.Membership{{Name: "n1", Address: "a:1"}}, reports: []cluster.Report{{
		Address: "a:1", Unready: "<b>why", Events: []journal.Event{{At: now, Text: "<b>what"}},
		InDoubt: []cluster.Doubt{{ID: "<b>id", Coordinator: "<b>who", Cell: 7, Staged: now.Add(-4 * time.Second)}},
	}}}
	var html strings.Builder
	require.NoError(t, layout.Execute(&html, f.page()))
	require.Equal(t, 4, strings.Count(html.String(), "&lt;b&gt;"))
	require.Contains(t, html.String(), `<td>7<td>&lt;b&gt;who<td class="number">4s`)
}
