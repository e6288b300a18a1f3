package test

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	buildBank = build("bank", "..", "./examples/bank")
	bankSteps = []string{
		"work on am", "stage on am", "work on nz", "stage on nz", "work on trail", "stage on trail", "decide",
		"hear the decision", "confirm on am", "confirm on nz", "confirm on trail",
	}
)

// An exampleBank is the servers of examples/bank.
type exampleBank struct {
	*testing.T
	am, nz *postgres
	trail  *node
	etcd   etcdCluster
}

func (b exampleBank) members() string {
	var addresses []string
	for _, m := range b.etcd {
		addresses = append(addresses, strings.TrimPrefix(m.url, "http://"))
	}
	return strings.Join(addresses, ",")
}

func (b exampleBank) command(args ...string) *exec.Cmd {
	program, err := buildBank()
	require.NoError(b, err)
	flags := []string{"-am", b.am.url, "-nz", b.nz.url, "-picket", b.trail.address, "-etcd", b.members()}
	return exec.CommandContext(b.Context(), program, append(flags, args...)...)
}

// transferUntil returns with a transfer stopped at step. finish lets it go on, and returns what else it says.
func (b exampleBank) transferUntil(step string) (cmd *exec.Cmd, finish func() string) {
	cmd = b.command("-step", "transfer", "A", "Z", "1")
	input, err := cmd.StdinPipe()
	require.NoError(b, err)
	output, err := cmd.StdoutPipe()
	require.NoError(b, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(b, cmd.Start())
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		require.NoError(b, err)
		if line == "next: "+step+"\n" {
			break
		}
		require.Contains(b, line, "next: ")
		_, err = fmt.Fprintln(input)
		require.NoError(b, err)
	}
	return cmd, func() string {
		require.NoError(b, input.Close())
		rest, err := io.ReadAll(lines)
		require.NoError(b, err)
		kill(cmd)
		return string(rest)
	}
}

// audit recovers, checks everything, and returns how many transfers there have been.
func (b exampleBank) audit() int {
	out, err := b.command("audit").CombinedOutput()
	require.NoError(b, err, "%s", out)
	transfers := strings.Count(b.trail.run("scan", "trail/"), "\tA Z 1\n")
	require.Equal(b, fmt.Sprintf("total 2600, transfers %d, and the trail matches\n", transfers), string(out))
	const sum = "SELECT sum(balance) FROM accounts"
	require.Equal(b, []int{1300 - transfers, 1300 + transfers, 0, 0}, []int{b.am.number(sum), b.nz.number(sum), b.am.prepared(), b.nz.prepared()})
	require.Contains(b, b.trail.run("status"), "in doubt   0\n")
	return transfers
}

// strike kills the victim at a step, and returns what the coordinator said, once all is running again.
func (b exampleBank) strike(victim, step string) string {
	coordinator, finish := b.transferUntil(step)
	switch victim {
	case "coordinator":
		require.NoError(b, coordinator.Process.Kill())
	case "am", "nz":
		server := map[string]*postgres{"am": b.am, "nz": b.nz}[victim]
		server.crash()
		defer server.start()
	case "trail":
		// A client waits for a node to come back, so this one does not wait for the transfer to end.
		kill(b.trail.process)
		b.trail.start()
		defer b.trail.await("/health")
	case "etcd":
		leader := b.etcd.leader()
		kill(leader.process)
		defer b.etcd.awaitHealth()
		defer leader.start()
	}
	return finish()
}

func startExampleBank(t *testing.T) exampleBank {
	return exampleBank{t, startPostgres(t), startPostgres(t), startNode(t, t.TempDir())[0], startEtcdCluster(t, 3)}
}

func (b exampleBank) strikeAtEveryStep(victim string) {
	transfers := b.audit()
	for i, step := range bankSteps {
		said := b.strike(victim, step)
		b.Logf("%s was killed before %q, and the coordinator said %q", victim, step, said)
		before, decided := transfers, i > slices.Index(bankSteps, "decide")
		transfers = b.audit()
		switch {
		case decided || strings.Contains(said, "committed"):
			require.Equal(b, before+1, transfers)
			require.NotContains(b, said, "rolled back")
		case victim == "coordinator" || strings.Contains(said, "rolled back"):
			require.Equal(b, before, transfers)
		default:
			require.Contains(b, said, "outcome unknown")
		}
	}
}

// The two banks run at once, since one mostly waits for etcd's timeouts.
func TestTheExampleBankSurvivesAKillAtEveryStep(t *testing.T) {
	for _, victims := range [][]string{{"coordinator", "am", "nz", "trail"}, {"etcd"}} {
		t.Run(strings.Join(victims, ","), func(t *testing.T) {
			t.Parallel()
			b := startExampleBank(t)
			for _, victim := range victims {
				b.strikeAtEveryStep(victim)
			}
		})
	}
}

func TestAnOperatorResolvesFromTheReplicatedLog(t *testing.T) {
	b := startExampleBank(t)
	doubt := func(verb string) string {
		return b.trail.run("doubt", verb, "--json", "--log", "etcd://"+b.members(), "--domain", "bank", "am="+b.am.url, "nz="+b.nz.url, "trail="+b.trail.store)
	}
	for step, outcomes := range map[string][2]string{"decide": {"undecided", "rolled back"}, "hear the decision": {"committed", "committed"}} {
		b.strike("coordinator", step)
		for i, verb := range []string{"list", "resolve"} {
			require.Contains(t, doubt(verb), `"outcome":"`+outcomes[i]+`","participants":["am","nz","trail"]`)
		}
		require.Empty(t, doubt("list"))
		require.Zero(t, b.am.prepared()+b.nz.prepared())
	}
	require.Equal(t, 1, b.audit())
}
