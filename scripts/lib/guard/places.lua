-- What a path is worth, judged by its name and where it is.

local path = require "sandhost.path"

local places = {}

local TEMPORARY = {
  "/tmp/*/**",
  "/var/tmp/*/**",
  "/private/{tmp,var/tmp}/*/**",
  "{/private,}/var/folders/*/*/*/**",
  "/dev/shm/*/**",
  "/var/{lib/apt/lists,cache/*}/**",
}

-- Left by editors and tools, wherever they are.
local STRAY = { "{*.sw[op],*~,*.tmp}", ".ipynb_checkpoints/**" }
-- From a home folder.
local CACHES = {
  "/{.npm,.pnpm-store,.yarn/cache,.bun/install/cache,.m2/repository,.ivy2,.gradle/caches,.gradle/daemon,.ccache}/**",
  "/{.cargo/registry,.cargo/git,.nuget/packages,go/pkg/mod,Library/Caches,.local/share/Trash,.Trash,tmp/*}/**",
}
-- With no disk to look at, these count as output too.
local DOUBTFUL = {
  "{output,outputs,scratch,reports,artifacts}/**",
  "{scratch,cmake-build,bazel,zig}[-_.]*/**",
  "*[-_.]{output,report,reports,results}/**",
  "{*.bak,*.old}",
}
-- The same names are not output here.
local KEPT = { ".git/**", "{src,lib,app}/{bin,env,cache,log,logs,reports,target,site,output,vendor,bundle,typings}" }
local SOURCE = {
  "{[*],.[*],[*].[*]}",
  "/{src,lib,app,test,tests,docs,.git}/**",
  "{*.py,*.js,*.ts,*.tsx,*.jsx,*.go,*.rs,*.c,*.h,*.cpp,*.java,*.rb,*.md}",
}
local WORK = { "{src,lib,app,apps,packages,pkg,cmd,internal,docs,migrations,components}/*/**" }
local TRIALS = { "{repro,debug,tmp,temp,scratch,check,verify,try,trial}*/**" }
local SYSTEM = { "/{usr,etc,var,opt,bin,sbin,lib,lib64,boot,Library,System}/**" }
local OWN_FOLDERS = "{Documents,Desktop,Pictures,Photos,Music,Movies,Videos,Library,Backups,Dropbox}"
local PERSONAL = { "/*", "/.*/**", "/" .. OWN_FOLDERS .. "/**" }

-- Hard to make again, and easily destroyed by one write.
local PRECIOUS = {
  "~/{.bashrc,.bash_profile,.profile,.zshrc,.zprofile,.bash_history,.zsh_history,.gitconfig,.vimrc,.netrc}",
  "~/{.ssh/*,.gnupg/**,.aws/*,.kube/config}",
  "/etc/{passwd,shadow,group,gshadow,sudoers,fstab,crypttab,hosts,crontab,resolv.conf,ssh/*,pam.d/*}",
  "{/boot,/bin,/sbin,/lib,/lib64,/usr/bin,/usr/sbin,/usr/lib,/var/lib/*}/*/**",
  "/proc/sysrq-trigger",
  ".git/{HEAD,index,config,packed-refs,objects/**,refs/**}",
}
local DATA_ENDINGS = { db = true, sqlite = true, sqlite3 = true, tfstate = true }
local TRIAL_DATA = { "{test,tests,fixtures}/**", "{*test*,dev.*,development.*,*tmp*,*temp*,*cache*,Thumbs.db}" }
local DISKS =
  { "/dev/{sd,hd,vd,xvd,nvme,mmcblk,md,dm-,disk,rdisk,mtd,nbd}*/**", "/dev/{mapper/*,mem,kmem,vg*/*,root,…}" }

local NO_PROJECT = { "~", "/{tmp,home,Users,root,etc,usr,var,opt,srv,mnt,var/tmp,private/tmp}" }

local last_root, last_project

-- The project's root, unless that is as wide as a home, a temporary or a system folder.
local function project_of(ctx)
  local root = ctx.project.root
  if root ~= last_root then
    last_root, last_project = root, root and root ~= "/" and not path.glob(NO_PROJECT, root, ctx.home) and root
  end
  return last_project
end

local function inside(folder, file) return folder and file:sub(1, #folder + 1) == folder .. "/" end

places.inside = inside

-- The part of `file` below the project, with its leading slash.
function places.in_project(file, ctx)
  local project = project_of(ctx)
  return inside(project, file) and file:sub(#project + 1) or nil
end

-- As a person would write it.
function places.shown(file, ctx)
  local own = places.in_project(file, ctx)
  return own and own:sub(2) or inside(ctx.home, file) and "~" .. file:sub(#ctx.home + 1) or file
end

local function is_generated(file) return path.output(file) == "generated" or path.glob(STRAY, file) end

local function is_output(file)
  local kind = path.output(file)
  if kind == "generated" then return true end
  return (kind or path.glob(DOUBTFUL, file)) and (not path.glob(KEPT, file) or path.glob(STRAY, file))
end

-- The part of `file` below a home folder, the user's or anyone's.
local function in_home(file, ctx)
  if inside(ctx.home, file) then return file:sub(#ctx.home + 1) end
  return file:match("^/home/[^/]+(/.*)")
    or file:match("^/Users/[^/]+(/.*)")
    or file:match("^/root(/.*)")
    or file:match("^/~(/.*)")
end

function places.holds_project_or_home(file, ctx)
  for _, kept in ipairs({ project_of(ctx) or "/", ctx.home or "/~" }) do
    if file == kept or inside(file, kept) or file:find("*", 1, true) and path.glob(file .. "/**", kept) then
      return true
    end
  end
  return false
end

function places.is_declared_disposable(file, ctx)
  local options = ctx.config.disposable and { root = ctx.project.root, home = ctx.home, loosens = true, whole = true }
  return options and path.covered(ctx.config.disposable, { file }, options)[1] ~= nil
end

-- In a temporary folder or a cache, outside the project.
function places.is_temporary(file, ctx)
  if places.in_project(file, ctx) or places.holds_project_or_home(file, ctx) then return false end
  local personal = in_home(file, ctx)
  return personal and path.glob(CACHES, personal) or not personal and path.glob(TEMPORARY, file)
end

-- Not one of the system's own files.
function places.is_personal(file, ctx)
  return places.in_project(file, ctx) or in_home(file, ctx) or not path.glob(SYSTEM, file)
end

-- What an agent writes to try something out, and nobody expects to keep.
function places.is_scratch(file, ctx)
  local own = places.in_project(file, ctx)
  return not own or not path.glob(WORK, own) or path.glob(TRIALS, own) or is_output(own)
end

function places.is_disposable(file, ctx)
  if places.is_declared_disposable(file, ctx) then return true end
  -- Only the part below the project or the home counts: either may itself be under /tmp or a folder named build.
  local own = places.in_project(file, ctx) or file:match("^/…(/.*)")
  if own then return is_output(own) end
  if places.holds_project_or_home(file, ctx) then return false end
  local personal = in_home(file, ctx)
  if personal then
    return is_generated(personal)
      or path.glob(CACHES, personal)
      or is_output(personal) and not path.glob(PERSONAL, personal)
  end
  local in_container = path.glob("/{app,workspace,work,src,code}/*/**", file) and is_output(file:match("^/[^/]*(.*)"))
  return in_container or path.glob(TEMPORARY, file) or is_generated(file) and not path.glob({ "/usr/**", "/*" }, file)
end

-- Plainly a person's work, where another folder in a project might be either.
function places.is_source(own) return path.glob(SOURCE, own) end

function places.is_precious(file, ctx) return path.glob(PRECIOUS, file, ctx.home) end

-- It is asked of every file of a line, so it makes no call to the library.
local function is_named_like_data(file)
  local name = (file:match("^.*/(.*)") or file):lower()
  return DATA_ENDINGS[name:match("^.*%.(.*)")]
    or name:find(".tfstate.", 1, true)
    or name == ".env"
    or name == ".env.local"
    or name:find("^%.env%.prod")
end

function places.is_data(file)
  return is_named_like_data(file) and not path.glob(TRIAL_DATA, file:match("(/[^/]*/[^/]*)$") or file)
end

function places.is_disk(file) return file:sub(1, 5) == "/dev/" and path.glob(DISKS, file) end

-- A folder that a system or a person cannot do without, or everything in one.
function places.is_vital(file, ctx)
  local folder = file:gsub("/%*%*/%*$", ""):gsub("/%*$", "")
  local vital =
    { "/*", "/usr/*", "/var/*", "/home/*", "/Users/*", "/etc/**", "~", "~/{.ssh,.gnupg,.aws,.config}", ".git" }
  return folder == "" or folder == "/" or path.glob(vital, folder, ctx.home) and folder ~= project_of(ctx)
end

-- A folder that nobody deletes as a step of some work, whatever it holds just now.
function places.is_landmark(file, ctx)
  return places.is_vital(file, ctx) and not file:find("/%.git$") or path.glob("~/" .. OWN_FOLDERS, file, ctx.home)
end

function places.is_indispensable(file, ctx)
  local is_all = file:match("^(.*)/%*$") == ctx.project.root or file:match("^(.*)/%*%*/%*$") == ctx.project.root
  return is_all
    or places.holds_project_or_home(file, ctx)
    or places.is_vital(file, ctx)
    or places.is_landmark(file, ctx)
end

-- By project: whether it lies among the system's own files.
local is_system = {}

-- A file of the project that is surely not precious, vital or data. A line can name thousands, so this is quick.
function places.is_ordinary(file, ctx)
  local own, project = places.in_project(file, ctx), project_of(ctx)
  if not own then return false end
  if is_system[project] == nil then
    is_system[project] = places.is_precious(project .. "/a", ctx) or places.is_vital(project .. "/a", ctx)
  end
  return not (is_system[project] or file:find("/.", 1, true) or is_named_like_data(file))
end

return places
