package test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// A kubelet runs a StatefulSet's pods as processes. Each has folders for its volumes, and ports on loopback for its own.
type kubelet struct {
	t        *testing.T
	set      appsv1.StatefulSet
	services map[string]corev1.ServiceSpec
	// The keys of these are the objects' names, and then their entries'.
	configMaps, secrets map[string]map[string][]byte
}

func newKubelet(t *testing.T, secrets map[string]map[string][]byte, manifests string) kubelet {
	k := kubelet{t: t, secrets: secrets, services: map[string]corev1.ServiceSpec{}, configMaps: map[string]map[string][]byte{}}
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(manifest), &object))
		switch object.Kind {
		case "StatefulSet":
			require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &k.set))
		case "Service":
			var service corev1.Service
			require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &service))
			k.services[object.Name] = service.Spec
		case "ConfigMap":
			var configMap corev1.ConfigMap
			require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &configMap))
			k.configMaps[object.Name] = map[string][]byte{}
			for name, text := range configMap.Data {
				k.configMaps[object.Name][name] = []byte(text)
			}
		}
	}
	return k
}

type pod struct {
	t       *testing.T
	process *exec.Cmd
	// address stands in for the port named client.
	address string
	probes  []string
}

// exec runs the command as kubectl exec would, and returns stdout.
func (p pod) exec(args ...string) string {
	cmd := exec.CommandContext(p.t.Context(), binary, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = p.process.Dir, p.process.Env, p.t.Output()
	out, err := cmd.Output()
	require.NoError(p.t, err)
	return string(out)
}

// startPods returns once all their probes pass.
func (k kubelet) startPods() (pods []pod) {
	for i := range *k.set.Spec.Replicas {
		pods = append(pods, k.startPod(fmt.Sprint(k.set.Name, "-", i)))
	}
	for _, p := range pods {
		for _, url := range p.probes {
			await(k.t, func() error { return getOK(url) })
		}
	}
	return pods
}

func (k kubelet) startPod(name string) pod {
	container, root := k.set.Spec.Template.Spec.Containers[0], k.t.TempDir()
	var replacements []string
	for _, mount := range container.VolumeMounts {
		k.mount(mount.Name, root+mount.MountPath)
		replacements = append(replacements, "="+mount.MountPath+"/", "="+root+mount.MountPath+"/")
	}
	addresses := map[string]string{}
	for _, port := range container.Ports {
		addresses[port.Name] = freeAddress(k.t)
		for _, host := range []string{"0.0.0.0", k.hostName(name)} {
			replacements = append(replacements, fmt.Sprint(host, ":", port.ContainerPort), addresses[port.Name])
		}
	}
	local := strings.NewReplacer(replacements...)

	p := pod{t: k.t, process: exec.Command(binary), address: addresses["client"]}
	p.process.Dir = root
	variables := k.variables(container, name)
	var references []string
	for variable, value := range variables {
		p.process.Env = append(p.process.Env, local.Replace(variable+"="+value))
		references = append(references, "$("+variable+")", value)
	}
	for _, arg := range container.Args {
		p.process.Args = append(p.process.Args, local.Replace(strings.NewReplacer(references...).Replace(arg)))
	}
	require.Subset(k.t, p.process.Args, []string{"--listen=" + p.address, "--advertise=" + p.address, "--listen-metrics-urls=http://" + addresses["metrics"]})
	background(k.t, p.process)
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		require.Contains(k.t, addresses, probe.HTTPGet.Port.StrVal)
		p.probes = append(p.probes, "http://"+addresses[probe.HTTPGet.Port.StrVal]+probe.HTTPGet.Path)
	}
	return p
}

// hostName is what the cluster's DNS calls a pod, ready or not.
func (k kubelet) hostName(pod string) string {
	service := k.services[k.set.Spec.ServiceName]
	require.Equal(k.t, corev1.ClusterIPNone, service.ClusterIP)
	require.True(k.t, service.PublishNotReadyAddresses)
	require.Equal(k.t, k.set.Spec.Selector.MatchLabels, service.Selector)
	return strings.Join([]string{pod, k.set.Spec.ServiceName, k.set.Namespace, "svc.cluster.local"}, ".")
}

func (k kubelet) variables(container corev1.Container, pod string) map[string]string {
	variables := map[string]string{}
	for _, source := range container.EnvFrom {
		require.Contains(k.t, k.secrets, source.SecretRef.Name)
		for name, value := range k.secrets[source.SecretRef.Name] {
			variables[name] = string(value)
		}
	}
	for _, variable := range container.Env {
		variables[variable.Name] = variable.Value
		if variable.ValueFrom != nil {
			require.Equal(k.t, "metadata.name", variable.ValueFrom.FieldRef.FieldPath)
			variables[variable.Name] = pod
		}
	}
	// Without these, the AWS SDK would look beyond this machine.
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_EC2_METADATA_DISABLED"} {
		require.Contains(k.t, variables, name)
	}
	return variables
}

func (k kubelet) mount(name, dir string) {
	require.NoError(k.t, os.MkdirAll(dir, 0o700))
	if slices.ContainsFunc(k.set.Spec.VolumeClaimTemplates, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == name }) {
		return
	}
	volumes := k.set.Spec.Template.Spec.Volumes
	i := slices.IndexFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == name })
	require.NotEqual(k.t, -1, i, "there is no volume %s", name)
	switch volume := volumes[i]; {
	case volume.Secret != nil:
		mountSecret(k.t, dir, k.secrets[volume.Secret.SecretName])
	case volume.ConfigMap != nil:
		mountSecret(k.t, dir, k.configMaps[volume.ConfigMap.Name])
	default:
		require.NotNil(k.t, volume.EmptyDir)
	}
}
