# @PURPOSE@ Written by nodegraft.
#   kubectl apply -f THIS-FILE
#   kubectl --namespace @NAMESPACE@ rollout status daemonset/@OBJECT@
apiVersion: v1
kind: ServiceAccount
metadata: {name: @OBJECT@, namespace: @NAMESPACE@}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: @OBJECT@}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  # This verb allows nothing. The admission policy knows the account by it, under any name and in any namespace.
  - {apiGroups: [""], resources: [nodes], verbs: [confined-by-@OBJECT@]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: @OBJECT@}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: @OBJECT@}
subjects: [{kind: ServiceAccount, name: @OBJECT@, namespace: @NAMESPACE@}]
---
# The Lease's annotations say whose turn it is, and which node failed.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: @OBJECT@, namespace: @NAMESPACE@}
---
# Kustomize renames a Role's `resourceNames` along with a ConfigMap, but not along with a Lease.
apiVersion: v1
kind: ConfigMap
metadata: {name: @OBJECT@, namespace: @NAMESPACE@}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: @OBJECT@, namespace: @NAMESPACE@}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [@OBJECT@], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: @OBJECT@, namespace: @NAMESPACE@}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: @OBJECT@}
subjects: [{kind: ServiceAccount, name: @OBJECT@, namespace: @NAMESPACE@}]
---
# RBAC cannot confine a pod to its own node. The policy needs Kubernetes 1.30; the rest works without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: @OBJECT@}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    # An account that may use every verb is an administrator's.
    - name: the-daemonset
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('').resource('nodes').check('confined-by-@OBJECT@').allowed() &&
        !authorizer.group('').resource('nodes').check('granted-by-no-role').allowed()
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
metadata: {name: @OBJECT@, namespace: @NAMESPACE@}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodegraft, app.kubernetes.io/instance: @INSTANCE@}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: @AT_ONCE@}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodegraft, app.kubernetes.io/instance: @INSTANCE@, nodegraft/extension: @NAME@}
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
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: SERVICE_ACCOUNT, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}}
            - {name: REVISION, value: @REVISION@}
            - {name: AT_ONCE, value: "@AT_ONCE@"}
            - {name: EVICT_ALL, value: "@EVICT_ALL@"}
          securityContext: {privileged: true, runAsUser: 0}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
          readinessProbe:
            exec: {command: [/bin/sh, -c, "test -e /run/ready || { cat /run/reason; exit 1; }"]}
            periodSeconds: 10
            timeoutSeconds: 30
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: node, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - {name: node, hostPath: {path: /, type: Directory}}
