# Installs or upgrades gvisor on nodes. Written by nodegraft.
#   kubectl apply -f THIS-FILE
#   kubectl --namespace kube-system rollout status daemonset/nodegraft-gvisor
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodegraft-gvisor, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodegraft-gvisor}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodegraft-gvisor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodegraft-gvisor}
subjects: [{kind: ServiceAccount, name: nodegraft-gvisor, namespace: kube-system}]
---
# Its annotations say whose turn it is, and which node failed.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: nodegraft-gvisor, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodegraft-gvisor, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodegraft-gvisor], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodegraft-gvisor, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodegraft-gvisor}
subjects: [{kind: ServiceAccount, name: nodegraft-gvisor, namespace: kube-system}]
---
# RBAC cannot hold a pod to its own node. This needs Kubernetes 1.30; the rest works without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nodegraft-gvisor}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: the-daemonset
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:nodegraft-gvisor'
  variables:
    - {name: old, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: new, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - message: a pod may change only the node that it runs on
      expression: >-
        object.metadata.name in request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - message: the node's spec must stay as it is
      expression: object.spec == oldObject.spec
    - message: only the extension's labels may be set
      expression: >-
        variables.new.all(key, key in variables.old && variables.old[key] == variables.new[key] ||
        key.startsWith('runtime.feature.node.kubernetes.io/') || key in ["example.org/sandboxes"])
    - message: labels that a node may not delete itself must stay
      expression: >-
        variables.old.all(key, key in variables.new ||
        !key.matches('^([^/]*[.])?(k8s|kubernetes)[.]io/') || key.matches('^([^/]*[.])?(node|kubelet)[.]kubernetes[.]io/') ||
        key in ["example.org/sandboxes"])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodegraft-gvisor}
spec: {policyName: nodegraft-gvisor, validationActions: [Deny]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nodegraft-gvisor, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodegraft, app.kubernetes.io/instance: "gvisor"}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 1}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodegraft, app.kubernetes.io/instance: "gvisor"}
    spec:
      serviceAccountName: nodegraft-gvisor
      priorityClassName: system-node-critical
      hostPID: true
      hostNetwork: true
      enableServiceLinks: false
      # A change that has begun is finished or undone first.
      terminationGracePeriodSeconds: 600
      nodeSelector: {"example.org/pool":"sandbox","kubernetes.io/os":"linux"}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{"matchExpressions":[{"key":"kubernetes.io/arch","operator":"In","values":["amd64"]},{"key":"node-role.kubernetes.io/control-plane","operator":"DoesNotExist"},{"key":"node-role.kubernetes.io/etcd","operator":"DoesNotExist"}]}]
      tolerations: [{"effect":"NoSchedule","key":"example.org/pool","operator":"Equal","value":"sandbox"}]
      containers:
        - name: rollout
          image: "registry.example.org/gvisor:0-daemonset@sha256:c0cb5ad02ebd3c9caa1011be1143fd46a788a8b94a35c4320f6ee18704555119"
          imagePullPolicy: IfNotPresent
          args: [install]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: LEASE, value: nodegraft-gvisor}
            - {name: REVISION, value: install-c0cb5ad02ebd}
            - {name: AT_ONCE, value: "1"}
          securityContext: {privileged: true, runAsUser: 0}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
          readinessProbe:
            exec: {command: [/bin/sh, -c, test -e /run/ready]}
            periodSeconds: 10
            timeoutSeconds: 30
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: node, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - {name: node, hostPath: {path: /, type: Directory}}
