# Bakes an AMI that boots with the extension @TITLE@:
#   packer init packer.pkr.hcl
#   packer build -var region=REGION -var source_ami=AMI -var ssh_username=USER packer.pkr.hcl
# For a build of your own, take the two provisioners.

packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = ">= 1.0.0"
    }
  }
}

variable "region" {
  type = string
}

variable "source_ami" {
  type = string
}

variable "ssh_username" {
  type = string
}

variable "arch" {
  type    = string
  default = "@ARCH@"
}

source "amazon-ebs" "node" {
  ami_name      = "@NAME@-${var.arch}-${formatdate("YYYYMMDDhhmmss", timestamp())}"
  instance_type = var.arch == "arm64" ? "t4g.small" : "t3.small"
  region        = var.region
  source_ami    = var.source_ami
  ssh_username  = var.ssh_username
}

build {
  sources = ["source.amazon-ebs.node"]

  provisioner "file" {
    sources     = ["${path.root}/install.sh", "${path.root}/../${var.arch}/@FILE@"]
    destination = "/var/tmp/"
  }

  # With --root nothing is merged yet, so later provisioners can still write to /usr.
  provisioner "shell" {
    inline = [
      "sudo sh /var/tmp/install.sh install --root / /var/tmp/@FILE@",
      "rm /var/tmp/install.sh /var/tmp/@FILE@",
    ]
  }
}
