# shellcheck shell=bash
# A lab job. Prints how many microseconds an install takes, in turn with and without its proofs.
source /job/lab/lib.sh
source /job/lab/container.sh
cri wait
allow_images
allow_pods
installer=/job/output/proof/install/install.sh
# The same script, with proofs that start nothing.
sed 's/^main "\$@"$/prove_default() { :; }; prove() { :; }; &/' $installer >${installer%.sh}-unproven.sh
for _ in {1..9}; do
  for kind in install install-unproven; do
    started=${EPOCHREALTIME/./}
    said=$(sh "${installer%/*}/$kind.sh" 2>&1)
    echo "$kind $((${EPOCHREALTIME/./} - started))"
    if [[ $kind == install ]]; then contains "$said" "is proven"; else lacks "$said" "is proven"; fi
    sh $installer remove >/dev/null 2>&1
  done
done
