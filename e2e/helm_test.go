package e2e_test

import (
	"encoding/base64"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

const chartSecrets = "secrets.ADMIN_TOKEN=an-admin-token,secrets.READ_TOKEN=a-read-token," +
	"secrets.API_TOKEN=an-api-token,secrets.REDIS_URL=redis://redis.test"

// A manifest has the fields that these tests read, of any kind of object.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Template struct {
			Metadata struct{ Annotations map[string]string }
			Spec     struct {
				SecurityContext map[string]any `yaml:"securityContext"`
				Volumes         []struct {
					ConfigMap struct{ Items []struct{ Key, Path string } } `yaml:"configMap"`
				}
			}
		}
	}
}

func helmTemplate(t *testing.T, args ...string) (string, error) {
	cmd := exec.Command(testenv.Program(t, "helm"), append([]string{"template", "flyball", "."}, args...)...)
	cmd.Dir = filepath.Join(e2e.Repo(), "deploy", "helm", "flyball")
	cmd.Env = []string{"HOME=" + t.TempDir()} // So it knows of no cluster.
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// renderChart returns the objects by KIND/NAME, and their names in order.
func renderChart(t *testing.T, args ...string) (objects map[string]manifest, names string) {
	t.Helper()
	output, err := helmTemplate(t, args...)
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	objects = map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(output)); ; {
		var object manifest
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, strings.TrimSpace(names)
		} else if err != nil {
			t.Fatalf("%v in:\n%s", err, output)
		}
		name := object.Kind + "/" + object.Metadata.Name
		objects[name], names = object, names+" "+name
	}
}

// checkMounted lays out the files and the variables as a pod has them, and returns what flyball check says.
func checkMounted(t *testing.T, objects map[string]manifest) string {
	t.Helper()
	cmd := e2e.Command(t, t.TempDir(), "check", "--strict")
	for _, item := range objects["Deployment/flyball"].Spec.Template.Spec.Volumes[0].ConfigMap.Items {
		path := filepath.Join(cmd.Dir, item.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		e2e.WriteFile(t, path, objects["ConfigMap/flyball"].Data[item.Key])
	}
	for name, encoded := range objects["Secret/flyball"].Data {
		value, _ := base64.StdEncoding.DecodeString(encoded)
		cmd.Env = append(cmd.Env, name+"="+string(value))
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, output)
	}
	return string(output)
}

func TestTheChartRendersPoliciesThatPassCheck(t *testing.T) {
	own := filepath.Join(t.TempDir(), "flyball.yaml")
	e2e.WriteFile(t, own, `
gateway: {listen: "127.0.0.1:1", upstream: "http://api.test"}
store: {timeout: 50ms}
max_keys: 2000000
rules: [{name: from-a-file, limit: $5/month, cost: $0.01}]`)
	const usual = "PodDisruptionBudget/flyball Secret/flyball ConfigMap/flyball Service/flyball-admin "
	for _, c := range []struct{ flag, value, objects, said string }{
		{"--values", "examples/gateway.yaml", usual + "Service/flyball", "clients: 1"},
		{"--values", "examples/decision-service.yaml", usual + "Service/flyball-api Service/flyball-envoy", "shop.remote_address"},
		{"--set-file", "policy=" + own, usual + "Service/flyball", "from-a-file"},
	} {
		objects, names := renderChart(t, c.flag, c.value, "--set", chartSecrets+",serviceMonitor.enabled=true")
		if names != c.objects+" Deployment/flyball ServiceMonitor/flyball" {
			t.Errorf("%s renders %s", c.value, names)
		}
		if said := checkMounted(t, objects); !strings.Contains(said, c.said) || !strings.Contains(said, "Redis") {
			t.Errorf("of %s, check says:\n%s", c.value, said)
		}
		if objects["Deployment/flyball"].Spec.Template.Spec.SecurityContext["runAsNonRoot"] != true {
			t.Error("the pod may run as root")
		}
	}
}

func TestPrometheusGetsATokenThatOnlyReads(t *testing.T) {
	output, err := helmTemplate(t, "--values", "examples/gateway.yaml", "--set", chartSecrets+",serviceMonitor.enabled=true")
	if err != nil || !strings.Contains(output, "key: READ_TOKEN}") || !strings.Contains(output, "read_token: ${READ_TOKEN}") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestAPodHasOneWritableWorkingDirectory(t *testing.T) {
	for own, want := range map[string]int{"": 1, ",volumeMounts[0].name=shared,volumeMounts[0].mountPath=/data": 0} {
		output, err := helmTemplate(t, "--values", "examples/gateway.yaml", "--set", chartSecrets+own)
		if err != nil || strings.Count(output, "mountPath: /data") != 1 || strings.Count(output, "emptyDir") != want {
			t.Errorf("%v: %s", err, output)
		}
	}
}

func TestPodsRestartOnlyForWhatTheyCannotReload(t *testing.T) {
	checksum := func(change string) string {
		objects, _ := renderChart(t, "--values", "examples/gateway.yaml", "--set", chartSecrets+change)
		return objects["Deployment/flyball"].Spec.Template.Metadata.Annotations["checksum/settings"]
	}
	before := checksum("")
	for change, restarts := range map[string]bool{"policy.skip=/healthz": false, "policy.store.prefix=a": true, "secrets.ADMIN_TOKEN=b": true} {
		if differs := checksum(","+change) != before; differs != restarts {
			t.Errorf("%s restarts the pods: %t", change, differs)
		}
	}
}

func TestTheChartRefusesWhatCouldNotWork(t *testing.T) {
	for values, want := range map[string]string{
		"replicas=1":                                  "policy is missing",
		"policy.rules[0].name=a":                      "names no listener",
		"policy.api.token=none":                       "the policy needs ADMIN_TOKEN",
		"policy.api.token=none,secrets.ADMIN_TOKEN=a": "the policy needs REDIS_URL",
		"policy.api.token=none,existingSecret=a,policy.store=memory": "each replica would grant the whole limit",
		"policy.api.token=none,existingSecret=a,policy.store.file=a": "do not outlast it",
	} {
		if output, err := helmTemplate(t, "--set", values); err == nil || !strings.Contains(output, want) {
			t.Errorf("with %s: %v: %s", values, err, output)
		}
	}
	_, names := renderChart(t, "--set", "policy.api.token=none,existingSecret=mine,policy.store=memory,replicas=1")
	if strings.Contains(names, "Secret") || strings.Contains(names, "ServiceMonitor") {
		t.Errorf("the chart renders %s", names)
	}
}
