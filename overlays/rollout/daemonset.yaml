# @PURPOSE@ Written by nodegraft.
#   kubectl apply -f THIS-FILE
#   kubectl --namespace kube-system rollout status daemonset/@OBJECT@
apiVersion: v1
kind: ServiceAccount
metadata: {name: @OBJECT@, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: @OBJECT@}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: @OBJECT@}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: @OBJECT@}
subjects: [{kind: ServiceAccount, name: @OBJECT@, namespace: kube-system}]
---
# Its annotations say whose turn it is, and which node failed.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: @OBJECT@, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: @OBJECT@, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [@OBJECT@], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: @OBJECT@, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: @OBJECT@}
subjects: [{kind: ServiceAccount, name: @OBJECT@, namespace: kube-system}]
---
# RBAC cannot hold a pod to its own node. This needs Kubernetes 1.30; the rest works without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: @OBJECT@}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: the-daemonset
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:@OBJECT@'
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
        key.startsWith('@LABEL_DOMAIN@/') || key in @LABEL_KEYS@)
    - message: labels that a node may not delete itself must stay
      expression: >-
        variables.old.all(key, key in variables.new ||
        !key.matches('^([^/]*[.])?(k8s|kubernetes)[.]io/') || key.matches('^([^/]*[.])?(node|kubelet)[.]kubernetes[.]io/') ||
        key in @LABEL_KEYS@)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: @OBJECT@}
spec: {policyName: @OBJECT@, validationActions: [Deny]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: @OBJECT@, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodegraft, app.kubernetes.io/instance: @NAME@}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: @AT_ONCE@}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodegraft, app.kubernetes.io/instance: @NAME@}
    spec:
      serviceAccountName: @OBJECT@
      priorityClassName: system-node-critical
      hostPID: true
      hostNetwork: true
      enableServiceLinks: false
      # A change that has begun is finished or undone first.
      terminationGracePeriodSeconds: 600
      nodeSelector: @POOL@
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: @TERMS@
      tolerations: @TOLERATIONS@
      containers:
        - name: rollout
          image: @IMAGE@
          imagePullPolicy: IfNotPresent
          args: [@ACTION@]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: LEASE, value: @OBJECT@}
            - {name: REVISION, value: @REVISION@}
            - {name: AT_ONCE, value: "@AT_ONCE@"}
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
