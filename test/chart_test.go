package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket/buckettest"
)

const (
	chart          = "../deploy/helm/picket"
	requiredValues = "image=picket:v1.2.3,store=" + s3Store
)

// everyValue leaves no part of a template unused.
const everyValue = `
imagePullSecrets: [{name: registry}]
serviceAccountAnnotations: {role: picket}
env: [{name: AWS_REGION, value: eu-west-1}]
nodes: 5
settings: {replicas: 3}
tls: {secret: certificates, clientCertificates: false}
persistence: {enabled: true, size: 1Ti, storageClass: fast}
resources: {limits: {memory: 4Gi}}
clusterDomain: example.test
podAnnotations: {team: shop}
podLabels: {team: shop}
nodeSelector: {disk: fast}
tolerations: [{key: databases, operator: Exists}]
affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {}}]}}
volumes: [{name: roots, configMap: {name: roots}}]
volumeMounts: [{name: roots, mountPath: /roots}]
`

// helm has no settings, and so no cluster, of the user's.
func helm(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program(t, "helm"), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

// renderChart lints the chart with some values, and returns what it makes of them.
func renderChart(t *testing.T, release string, flags ...string) string {
	flags = slices.Concat([]string{chart, "--namespace", "shop", "--set", requiredValues}, flags)
	out, err := helm(t, append([]string{"lint", "--strict"}, flags...)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	template := helm(t, append([]string{"template", release}, flags...)...)
	template.Stderr = t.Output()
	out, err = template.Output()
	require.NoError(t, err)
	return string(out)
}

func TestTheChartRefusesValuesThatAreMissingOrUnsafe(t *testing.T) {
	const enough = requiredValues + ",tls.secret=certificates"
	for values, message := range map[string]string{
		enough + ",image=":                  "set image to",
		enough + ",store=":                  "set store to a bucket",
		enough + ",store=/var/lib/picket":   "set store to a bucket",
		requiredValues:                      "a tls.crt for db-picket.default.svc and *.db-picket-nodes.default.svc.cluster.local",
		requiredValues + ",insecure=no":     "insecure",
		enough + ",settings.replicas=3":     "set persistence.enabled=true",
		enough + ",settings.cache-dir=/tmp": "remove settings.cache-dir",
		enough + ",replicas=3":              "replicas",
	} {
		out, err := helm(t, "template", "db", chart, "--set", values).CombinedOutput()
		require.Error(t, err, values)
		require.Contains(t, string(out), message)
	}
}

func TestKubernetesAcceptsTheChart(t *testing.T) {
	values := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(values, []byte(everyValue), 0o600))
	// The API server warns of a pod that falls short of the namespace's standard.
	manifests := []string{
		"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/warn: restricted}}}",
		renderChart(t, "picket", "--set", "insecure=true"),
		renderChart(t, "replicated", "--set", "tls.secret=certificates,credentialsSecret=bucket,settings.replicas=3,persistence.enabled=true"),
		renderChart(t, strings.Repeat("x", 53), "--values", values),
	}
	n := &node{cli: newCLI(t, "mem://"), name: "n1", address: freeAddress(t)}
	n.start()
	n.await("/readyz")
	k := startAPIServer(t, []string{n.address})
	created := k.run("create --validate=strict --warnings-as-errors -f -", strings.Join(manifests, "\n---\n"))
	for _, kind := range []string{"statefulset.apps", "poddisruptionbudget.policy"} {
		require.Equal(t, 3, strings.Count(created, kind+"/"), created)
	}
}

func TestTheChartsPodsMakeACluster(t *testing.T) {
	s3 := startMinIO(t)
	server, client := newCredential(t, "node"), newCredential(t, "app")
	secrets := map[string]map[string][]byte{
		"certificates": {"tls.crt": server.cert, "tls.key": server.key, "ca.crt": client.cert},
		"bucket": {
			"AWS_ENDPOINT_URL": []byte("http://" + s3.address), "AWS_EC2_METADATA_DISABLED": []byte("true"),
			"AWS_ACCESS_KEY_ID": []byte(buckettest.AccessKey), "AWS_SECRET_ACCESS_KEY": []byte(buckettest.SecretKey),
		},
	}
	k := newKubelet(t, secrets, renderChart(t, "db", "--set",
		"tls.secret=certificates,credentialsSecret=bucket,persistence.enabled=true,settings.replicas=3,settings.split-at={m},settings.put-budget=1000000"))
	pods := k.startPods()
	require.Len(t, pods, 3)

	files := t.TempDir()
	mountSecret(t, files, map[string][]byte{"ca": server.cert, "cert": client.cert, "key": client.key})
	app := shell{t, files, nil}
	app.run(binary, "put", "--endpoints", pods[0].address, "--cacert", "ca", "--cert", "cert", "--key", "key", "stock", "7")
	_, err := getOverTLS("https://"+pods[0].address+"/readyz", server.trusting(t, server))
	require.Error(t, err, "a client needs a certificate from ca.crt")
	status := pods[0].exec("status", "--json")
	require.Contains(t, status, `"start":"m"`)
	require.Contains(t, status, `"db-picket-2"`)

	require.NoError(t, pods[0].process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, pods[0].process.Wait())
	require.Equal(t, "7", app.run(binary, "get", "--endpoints", pods[2].address, "--cacert", "ca", "--cert", "cert", "--key", "key", "stock"))

	k = newKubelet(t, secrets, renderChart(t, "open", "--set", "insecure=true,credentialsSecret=bucket,nodes=1,store="+s3Store+"-open"))
	open := k.startPods()[0]
	require.Contains(t, open.process.Args, "--insecure")
	app.run(binary, "put", "--endpoints", open.address, "stock", "8")
}
